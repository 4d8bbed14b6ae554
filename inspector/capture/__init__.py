"""From bytes in any format to exchanges in the order they were sent. `load` drives each step:

1. `sources` finds each file, and opens it as a `Stream` of plain bytes.
2. `records` splits JSON into one `Record` at a time, and tells its format.
3. A reader in `formats` turns a record, or a file that is not JSON, into a `Call`.
4. The `collector` has `calls.Builder` make that an `Exchange`, or notes why it cannot.
5. `order` joins the files' exchanges.
"""
