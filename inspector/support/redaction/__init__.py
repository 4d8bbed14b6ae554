"""A capture with the same verdicts and none of the content. Only what is listed may stay."""
