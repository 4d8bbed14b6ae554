"""Advice only: a capture does not hold the bytes behind a URL."""

from inspector.fixes.fix import Fix, Snippets

FIX = Fix(
    name="stable-media",
    title="Send media by file_id or base64",
    summary="Upload an image or a document once, or embed it, so that its bytes cannot change.",
    causes=("media_content_changed", "unexplained_mismatch"),
    apply=lambda _: None,
    nothing_to_do="This is advice: a capture cannot show the bytes behind a URL.",
    snippets=Snippets(
        python="""\
file = client.beta.files.upload(file=path)  # once; store file.id
block = {"type": "image", "source": {"type": "file", "file_id": file.id}}""",
        typescript="""\
const file = await client.beta.files.upload({ file: stream }); // once; store file.id
const block = { type: "image", source: { type: "file", file_id: file.id } };""",
    ),
)
