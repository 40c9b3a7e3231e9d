import openpyxl
import pytest

from lincls_jax.data.tables import ReadOptions, read_training
from lincls_jax.errors import InputError, spell


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    """Write one sheet for each keyword, from a list of rows."""

    def write(merge=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write


@pytest.fixture
def refusal():
    """The one line with which a file is refused for training on `y`."""

    def message(path, **options):
        with pytest.raises(InputError) as caught:
            read_training(path, "y", ReadOptions(**options))
        assert "\n" not in str(caught.value)
        return spell(caught.value, "terminal")

    return message
