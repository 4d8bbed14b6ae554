"""What every layer needs: JSON, errors and safe text."""
