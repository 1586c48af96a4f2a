"""Writes small PDF files."""

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

SCAN = b"BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI\n"


def _named(**entries):
    return DictionaryObject(
        {NameObject(f"/{k}"): NameObject(v) if type(v) is str else v for k, v in entries.items()}
    )


def write_pdf(path, pages, password=None):
    """Each page is a line of text. One that starts with "scan:" also has an image."""
    writer = PdfWriter()
    font = _named(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        shown = f"BT /F 12 Tf 50 700 Td ({text.removeprefix('scan:')}) Tj ET".encode()
        stream.set_data(SCAN * text.startswith("scan:") + shown)
        page[NameObject("/Resources")] = _named(Font=_named(F=font))
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(path)
