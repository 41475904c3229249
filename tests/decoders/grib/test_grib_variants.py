"""Fields that agree in model, parameter, level and time, and still differ."""

import pytest

from tests.support.grib_samples import ANALYSIS, FORECAST, message, patched

GRIB1 = {"packingType": "grid_simple", "edition": 1}
MARS = {"centre": 98, "setLocalDefinition": 1}
OTHER = {"centre": 85, "generatingProcessIdentifier": 211}


def added(key, usual):
    return {keyword: value for keyword, value in key.items() if usual.get(keyword) != value}


@pytest.mark.parametrize(
    ("usual", "other", "expected"),
    [
        (FORECAST, ANALYSIS, {"type": "an"}),
        (FORECAST, {"generatingProcessIdentifier": 81}, {"type": "an"}),
        (FORECAST, {"generatingProcessIdentifier": 81, "typeOfGeneratingProcess": 2}, {}),
        (OTHER | FORECAST, OTHER | {"typeOfProcessedData": 0}, {"type": "an"}),
        (OTHER | FORECAST, OTHER | {"typeOfGeneratingProcess": 1}, {"type": "ia"}),
        (OTHER | FORECAST, OTHER | FORECAST | {"typeOfProcessedData": 0}, {"type": "an"}),
        (OTHER | FORECAST, OTHER | FORECAST | {"typeOfGeneratingProcess": 0}, {"type": "ia"}),
        (OTHER | {"typeOfProcessedData": 1}, OTHER | {"typeOfProcessedData": 0}, {"type": "an"}),
        (GRIB1, {"generatingProcessIdentifier": 81} | GRIB1, {"type": "an"}),
        (GRIB1, GRIB1 | {"timeRangeIndicator": 1}, {"type": "ia"}),
        ({"step": 6}, {"step": 6} | ANALYSIS, {}),
        ({}, {"productionStatusOfProcessedData": 1}, {"variant": "test"}),
        ({"centre": 8}, {"centre": 8, "productionStatusOfProcessedData": 1}, {}),
        ({}, {"subCentre": 8}, {"variant": "subcentre8"}),
        ({}, {"backgroundProcess": 2}, {"variant": "background2"}),
        (
            OTHER | {"number": 1, "typeOfEnsembleForecast": 3},
            OTHER | {"number": 1, "typeOfEnsembleForecast": 2},
            {"product": "negative"},
        ),
    ],
    ids=str,
)
def test_what_the_headers_add_to_a_key(usual, other, expected, field_of):
    assert added(field_of(message(**other)).key, field_of(message(**usual)).key) == expected


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"productDefinitionTemplateNumber": 3}, "clusterIdentifier"),
        ({"productDefinitionTemplateNumber": 60, "MonthOfModelVersion": 6}, "YearOfModelVersion"),
        ({"productDefinitionTemplateNumber": 70}, "typeOfPostProcessing"),
        ({"productDefinitionTemplateNumber": 105}, "typeOfRelationToReferenceDataset"),
        (MARS | {"localDefinitionNumber": 36, "stream": "lwda"}, "offsetToEndOf4DvarWindow"),
    ],
    ids=str,
)
def test_rarer_templates_keep_their_fields_apart(keys, name, field_of):
    first, second = (field_of(message(**keys, **{name: number})).key for number in (1, 2))
    assert first != second


@pytest.mark.parametrize(
    ("process", "name", "expected"),
    [
        (96, "gfs.t00z.pgrb2.0p25.anl", {"type": "an"}),
        (96, "gfs.t00z.pgrb2.0p25.f000", {}),
        (84, "nam_analysis_00.grib2", {"type": "an"}),
        (84, "nam_canada_00.grib2", {}),
        (96, "gdas.t00z.pgrb2.0p25.f000", {"dataset": "gdas", "process": "82"}),
        (96, "gdas.20240101/gfs.t00z.pgrb2.0p25.f000", {}),
        (96, "gdas1.t00z.pgrbanl", {"dataset": "gdas", "process": "82", "type": "an"}),
        (11, "gdaswave.t00z.global.0p25.f000.grib2", {"dataset": "gdaswave"}),
        (82, "gdas.t00z.sfluxgrbf000.grib2", {}),
        (25, "gdas.t00z.snogrb", {"variant": "gdas"}),
        (109, "rtma2p5.t00z.2dvaranl_ndfd.grb2_wexp", {}),
        (109, "rtma2p5.t00z.2dvarges_ndfd.grb2_wexp", {"variant": "first-guess"}),
        (211, "aqm.t06z.ave_1hr_o3_bc.227.grib2", {"variant": "bias-corrected"}),
        (98, "flxf2024010100.01.2024010100.grb2", {}),
        (98, "flxf2024010100.03.2024010100.grb2", {"variant": "member3"}),
    ],
)
def test_what_the_name_adds_to_a_key(process, name, expected, field_of):
    data = message(generatingProcessIdentifier=process)
    assert added(field_of(data, name).key, field_of(data).key) == expected


def test_a_model_with_only_analyses_has_no_type(field_of):
    assert "type" not in field_of(message(**ANALYSIS | {"generatingProcessIdentifier": 109})).key


def test_reforecasts_of_one_model_date_each_have_their_own_date(decode):
    keys = MARS | {"localDefinitionNumber": 30, "stream": "enfh", "type": "pf"}
    dates = (20100615, 20110615)
    fields, _ = decode(b"".join(message(date=d, **keys, referenceDate=20240615) for d in dates))
    found = [(field.key["product"], field.key["refdate"]) for field in fields]
    assert found == [(f"hindcast{date}", "20240615") for date in dates]


@pytest.mark.parametrize(
    ("octets", "expected"),
    [
        ([1, 2, 1], {"ensemble": "members", "number": "0"}),
        ([3, 4, 1], {"ensemble": "members", "number": "4"}),
        ([2, 4, 1], {"ensemble": "members", "number": "4", "product": "negative"}),
        ([5, 0, 1], {"ensemble": "mean"}),
    ],
)
def test_ncep_ensembles_in_grib1(octets, expected, field_of):
    plain = message(**GRIB1)
    length = int.from_bytes(plain[8:11])
    section = patched(plain[8:36], 0, (45).to_bytes(3)) + bytes(12) + bytes([1, *octets, 255])
    data = plain[:8] + section + plain[8 + length :]
    data = patched(data, 4, len(data).to_bytes(3))
    assert added(field_of(data).key, field_of(plain).key) == expected
