import pytest
from PySide6.QtCore import QLocale
from PySide6.QtTest import QTest

from gdviz.experiment.options import OPTIONS
from gdviz.gui.widgets.number_parser import parse_typed_value
from gdviz.utils.errors import InputError


@pytest.fixture
def set_locale():
    previous_locale = QLocale()
    yield lambda name: QLocale.setDefault(QLocale(name))
    QLocale.setDefault(previous_locale)


@pytest.mark.parametrize("name", ["en_US", "de_DE", "fr_FR", "de_CH", "C"])
def test_unambiguous_numbers_parse_in_every_locale(set_locale, name):
    set_locale(name)
    for text, number in {"2,5": 2.5, "2.5": 2.5, "0,001": 0.001, "0.001": 0.001, "1.234,5": 1234.5}.items():
        assert (
            parse_typed_value(OPTIONS["lr"], text)
            == parse_typed_value(OPTIONS["start"], f"{text}; 0")[0]
            == number
        )
    for text in ("10 000", "10,000", "1e4", "10'000"):
        assert parse_typed_value(OPTIONS["epochs"], text) == 10_000


def test_locale_resolves_ambiguous_separator(set_locale):
    set_locale("en_US")
    assert [parse_typed_value(OPTIONS["lr"], text) for text in ("1.500", "1,500")] == [1.5, 1500]
    set_locale("de_DE")
    assert (parse_typed_value(OPTIONS["epochs"], "1.000"), parse_typed_value(OPTIONS["lr"], "1,500")) == (
        1000,
        1.5,
    )
    with pytest.raises(InputError, match="type 1500 or 1,500"):
        parse_typed_value(OPTIONS["lr"], "1.500")


def test_fields_parse_numbers_by_locale(driver, set_locale):
    set_locale("de_DE")
    driver.set_option("epochs", "10 000")
    assert (driver.run.steps, driver.playback.is_playing) == (10_000, False)
    driver.set_option("epochs", "1.000")
    assert driver.run.steps == 1000
    driver.press_keys("End")
    driver.enter_text(driver.window.playback_bar.predictor.input_field, "2,5")
    assert float(driver.window.playback_bar.predictor.prediction_readout.text()[1:]) == pytest.approx(
        driver.run.predict(2.5), 1e-5
    )


def test_space_toggles_playback_unless_thousands_separator(driver):
    field = driver.window.sidebar.rows["lr"].editor
    driver.activate_window()
    field.setFocus()
    QTest.keyClicks(field, "0.01 ")
    assert (driver.workspace.get_value("lr"), driver.playback.is_playing) == (0.01, True)


def test_count_format_is_consistent(driver):
    driver.set_option("epochs", "12345")
    assert driver.window.sidebar.rows["epochs"].editor.text() == "12,345"
    assert driver.window.playback_bar.position_readout.text() == "step 0 of 12,345"
