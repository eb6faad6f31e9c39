"""Titles, footers and untidy columns neither stop a run nor cost a row."""

import zipfile
from datetime import date

import openpyxl
import pytest

from fieldsteps import InputError, read_table
from fieldsteps.files.reading import as_source

HEADS = [["date", "head"], *([f"2020-01-{n:02}", f"{10 + n / 4}"] for n in range(1, 13))]
FIXES = [["bird", "timestamp", "lon", "lat"]]
FIXES += [["Ada", f"2020-01-{n:02}T10:00", f"16.{n}", f"-19.{n}"] for n in range(1, 13)]
BASINS = [["name", "elev", "forest"], *([f"cat-{n}", f"{500 + n}", f"0.{n}"] for n in range(1, 13))]
TABLES = pytest.mark.parametrize("rows", [HEADS, FIXES, BASINS], ids=["heads", "fixes", "basins"])


def text(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def content(frame):
    return [list(frame), *frame.astype("string").fillna("").to_numpy().tolist()]


@pytest.fixture
def read(tmp_path):
    def read(content, format=None, name="table.csv"):
        if content is not None:
            (tmp_path / name).write_text(content, "utf-8")
        (tmp_path / "format.toml").write_text(format or "")
        return read_table(tmp_path / name, format=format and tmp_path / "format.toml")

    return read


@TABLES
@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_a_title_with_as_many_words_as_there_are_columns(read, rows, separator):
    title = ["Northern", "survey", "first", "draft"][: len(rows[0])]
    for line in [text([title], " "), text([title], separator)]:
        assert content(read(line + text(rows, separator))) == rows


@TABLES
@pytest.mark.parametrize(
    "footer",
    [
        "Source: state survey, water branch, Perth, second edition, revised\n",
        "\nAll values were measured by the state survey\n",
        "(12 rows)\n",
        "END",
        "© 2020 Survey\n",
        "This note is one of many more than there are rows\n" * 40,
    ],
    ids=lambda footer: footer.strip()[:12],
)
def test_a_footer_is_left_out_and_named(read, rows, footer):
    frame = read(text(rows) + footer)
    assert content(frame) == rows
    [warning] = as_source(frame).warnings
    assert f"left out the footer '{footer.split()[0]}" in warning


def test_statistics_under_dates_are_a_footer(read):
    assert content(read(text(HEADS) + "Mean,11.6\nGenerated on,2020-02-01\n")) == HEADS


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        (BASINS, ["Bear Creek", "", ""]),
        (BASINS, ["Upper North Fork Bear Creek", "NA", "NA"]),
        (BASINS, ["North Fork Bear Creek", "", ""]),
        (BASINS, ["BEAR CREEK AT SMITH BRIDGE NEAR SALEM", "", ""]),
        (BASINS, ["Bear Creek at mouth near Salem", "", ""]),
        (FIXES, ["Bea", "2020-01-13T10:00", "", ""]),
        (BASINS, ["USGS: 0123", "400", "0.3"]),
        (BASINS, ["Mean River", "400", "0.3"]),
        (FIXES, ["Ada", "", "", ""]),
        (FIXES, ["Max", "1 February", "16", "-19"]),
        (HEADS, ["2020-02-01", "dry"]),
        (HEADS, ["1st Feb", "12"]),
        (HEADS, ["", "12"]),
    ],
    ids=lambda value: value[0] if isinstance(value[0], str) else "",
)
def test_an_odd_last_row_is_no_footer(read, rows, last):
    assert content(read(text([*rows, last]))) == [*rows, last]


@TABLES
def test_repeated_and_nameless_columns(read, rows):
    more = [[*rows[0], "Sat", "Sat", *[""] * 8], *([*row, *"0123456789"] for row in rows[1:])]
    names, *cells = content(read(text(more)))
    assert names[: len(rows[0]) + 3] == [*rows[0], "Sat", "Sat (2)", f"Unnamed: {len(rows[0]) + 2}"]
    assert cells == more[1:]


@TABLES
@pytest.mark.parametrize("every", [2, 5, 20])
def test_empty_last_cells_may_be_left_off(read, rows, every):
    full = [[*row, "" if n % every else "note"] for n, row in enumerate(rows)]
    assert content(read(text(full).replace(",\n", "\n"))) == full


@TABLES
def test_a_few_rows_may_fill_a_nameless_last_column(read, rows):
    full = [[*row, "" if n != 4 else "7"] for n, row in enumerate(rows)]
    header, *others = text(full).splitlines(keepends=True)
    assert content(read(header + "".join(others).replace(",\n", "\n")))[1:] == full[1:]


@TABLES
def test_words_beyond_the_last_column_get_one_of_their_own(read, rows):
    frame = read(text([*rows[:3], [*rows[3], "checked", " twice"], *rows[4:]]))
    assert content(frame.iloc[:, :-1]) == rows
    assert frame.iloc[:, -1].dropna().to_dict() == {2: "checked, twice"}


def test_a_quotation_mark_that_is_never_closed_swallows_no_row(read):
    frame = read('a,b\n1,"big\n2,x\n3,y\n')
    assert content(frame) == [["a", "b"], ["1", '"big'], ["2", "x"], ["3", "y"]]


@TABLES
@pytest.mark.parametrize("title", ["", "Survey\n"])
def test_a_format_names_the_columns_of_a_table_without_a_header(read, rows, title):
    with pytest.raises(InputError, match="as columns in the setting format"):
        read(title + text(rows[1:]))
    assert content(read(None, f"columns = {rows[0]}")) == rows


def test_declared_columns_replace_a_header_but_no_row(read):
    assert content(read(text([["x", "y"], *HEADS[1:]]), f"columns = {HEADS[0]}")) == HEADS
    words = [["id", "rock"], ["a", "slate"], ["b", "chalk"]]
    assert content(read(text(words[1:]), f"columns = {words[0]}")) == words


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
@pytest.mark.parametrize("start", ["skip = 5", "starts_after = 'Readings'"])
def test_a_format_cuts_a_table_out_from_between_others(read, tmp_path, name, start):
    rows = [*BASINS[:4], ["Readings"], *HEADS[:5], ["Fixes"], *FIXES]
    if name == "table.csv":
        (tmp_path / name).write_text(text(rows))
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / name)
    assert content(read(None, f"{start}\nends_before = 'Fixes'", name)) == HEADS[:5]


def test_a_format_names_the_member_of_a_zip(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        archive.writestr("export/heads_2020.csv", text(HEADS))
        archive.writestr("export/basins.csv", text(BASINS))
    with pytest.raises(InputError, match="name it as table in the setting format"):
        read(None, name="both.zip")
    assert content(read(None, "table = 'heads_*'", "both.zip")) == HEADS


@pytest.mark.parametrize("first", [True, False], ids=["longer", "shorter"])
def test_declared_columns_keep_first_rows_of_another_length(read, first):
    full = [[*row, "5" if (n < 4) == first else ""] for n, row in enumerate(FIXES[1:])]
    names = [*FIXES[0], "sats"]
    assert content(read(text(full).replace(",\n", "\n"), f"columns = {names}")) == [names, *full]


ROCKS = [["Catchment", "Geology", "Size", "Steepness"], ["Upper", "granite", "nd", "nd"]]
ROCKS += [[f"B{n}", "granite", f"{n}.5", f"0.{n}"] for n in range(12)]


@pytest.mark.parametrize("first", [ROCKS[1], ["Upper", "slate", "nd", "nd"]])
def test_a_first_row_of_words_is_no_header(read, first):
    rows = [ROCKS[0], first, *ROCKS[2:]]
    assert content(read(text(rows))) == rows
    assert content(read(text(rows[1:]), f"columns = {rows[0]}")) == rows


@pytest.mark.parametrize("has_header", [True, False])
def test_a_line_that_may_be_part_of_the_table_is_never_left_out_in_silence(read, has_header):
    rows = [ROCKS[0], ["Upper", "slate", "small", "steep"], *ROCKS[2:]]
    format = "" if has_header else f"columns = {rows[0]}\n"
    [warning] = as_source(read(text(rows[not has_header :]), format or None)).warnings
    assert "left out 1 line above its table" in warning
    assert "give skip" in warning
    assert content(read(None, format + "skip = 0")) == rows


@pytest.mark.parametrize("title", ["", "Land cover,,\n"])
@pytest.mark.parametrize("header", [["comid", "11", "41"], ["basin", "1990", "2010"]])
def test_numbers_after_a_usual_name_are_a_header(read, title, header):
    assert content(read(title + text([header, *BASINS[1:]]))) == [header, *BASINS[1:]]
    assert content(read(None, f"columns = {BASINS[0]}")) == BASINS


def test_skip_makes_any_row_of_numbers_the_header(read):
    rows = [["Gebiet", "1990", "2010"], *BASINS[1:]]
    with pytest.raises(InputError, match="skip = 0"):
        read(text(rows))
    assert content(read(None, "skip = 0")) == rows


@pytest.mark.parametrize("last", [["A123", "New site"], ["North Fork Bear Creek", "shale"]])
def test_a_last_divide_with_only_words_is_no_footer(read, last):
    ids = [f"10{n}" if last[0] == "A123" else f"B{n}" for n in range(12)]
    rows = [ROCKS[0], *([id, *row[1:]] for id, row in zip(ids, ROCKS[2:], strict=True))]
    assert content(read(text([*rows, [*last, "", ""]]))) == [*rows, [*last, "", ""]]


@pytest.mark.parametrize(
    "footer",
    [
        "Downloaded by,J Smith\n",
        "Total,12",
        "12 records\n",
        "Exported,2024-05-20 10:00\n",
        "Report generated on,2024-05-20 10:00,,\nSource: our tags\n",
    ],
)
def test_a_footer_under_birds_is_no_bird(read, footer):
    frame = read(text(FIXES) + footer)
    assert content(frame) == FIXES
    assert f"left out the footer '{footer[:5]}" in as_source(frame).warnings[0]


def test_skip_counts_a_sheets_empty_first_rows(read, tmp_path):
    book = openpyxl.Workbook()
    book.active["A3"] = "Vultures"
    for row in FIXES[1:]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert content(read(None, f"skip = 3\ncolumns = {FIXES[0]}", "a.xlsx")) == FIXES


def test_formats_that_name_two_sheets_stop(read, tmp_path):
    book = openpyxl.Workbook()
    for sheet in map(book.create_sheet, ["Ada", "Bo"]):
        for row in FIXES:
            sheet.append([cell.replace("Ada", sheet.title) for cell in row])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"several tables \(Ada, Bo\)"):
        read(None, "[[format]]\ntable = 'Ada'\n[[format]]\ntable = 'Bo'", "a.xlsx")
    assert set(read(None, "table = 'Bo'", "a.xlsx")["bird"]) == {"Bo"}


def test_a_first_row_with_a_short_name_and_no_values_is_no_row_of_units(tmp_path):
    path = tmp_path / "dams.csv"
    path.write_text("name,rain,slope\nDy,,\n" + "".join(f"B{n},{n}.5,{n}\n" for n in range(9)))
    assert read_table(path)["name"].tolist()[:2] == ["Dy", "B0"]


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b-%y", "%d-%b-%Y", "%Y%m%d"])
@pytest.mark.parametrize("footer", ["Total,78", "2020 total,78", "Source: BoM, 2024, p. 4"])
def test_a_footer_under_any_spelling_of_dates(read, spelling, footer):
    rows = [["date", "pumped"], *([f"{date(2020, n, 1):{spelling}}", f"{n}"] for n in range(1, 13))]
    assert content(read(text(rows) + footer + "\n")) == rows


@pytest.mark.parametrize("footer", ["Total,,78", ",Total,78"])
def test_a_total_under_years_and_months(read, footer):
    rows = [["year", "month", "pumped"], *(["2020", f"{n}", f"{n}"] for n in range(1, 13))]
    assert content(read(text(rows) + footer + "\n")) == rows


@pytest.mark.parametrize("last", [["Created Lake", "", ""], ["Bear Creek", "400", "0.3"]])
def test_names_that_start_like_a_month_or_a_stamp_are_names(read, last):
    rows = [BASINS[0], *([f"Marsh {n + 10}", *row[1:]] for n, row in enumerate(BASINS[1:])), last]
    assert content(read(text(rows))) == rows
