"""Tests for the table layouts of agencies and loggers, with synthetic values."""

import pytest

from analytics.core.series import Site
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.readers import parse_file

EA_MEASURES_URL = "http://example.org/id/measures/"
NDBC = """\
#YY  MM DD hh mm WDIR WSPD  WVHT   PRES
#yr  mo dy hr mn degT m/s      m    hPa
2021 03 04 05 10  999 99.0    MM  999.0
2021 03 04 05 00   99  5.5  1.25 9999.0
"""
RDB = """\
# Two sites, with different columns
agency_cd\tsite_no\tdatetime\ttz_cd\t771_00065\t771_00065_cd
5s\t15s\t20d\t6s\t14n\t10s
USGS\t0123\t2021-11-07 01:30\tEDT\t10\tA
USGS\t0123\t2021-11-07 01:30\tEST\tIce\tP
#
# Data provided for site 0456
agency_cd\tsite_no\tdatetime\t9_00060_00001\t9_00060_00001_cd\t8_00060_00003\t8_00060_00003_cd
5s\t15s\t20d\t14n\t10s\t14n\t10s
USGS\t0456\t2021-11-07\t2000\tA\t1000\tA:e
"""
MET_EIREANN = """\
Station Name: HILL TOP
Station Height: 71 M
Latitude:53.5  ,Longitude: -6.25

date:  -  Date and Time (utc)
rain:  -  Precipitation Amount (mm)

date,ind,rain,ind,temp,ind,wdsp
01-jul-2021 00:00,2,0.4,0,11.5,7,36
"""
TOA5 = """\
"TOA5","Weir","CR300","1","OS","CPU:a.CR300","2","Table"
"TIMESTAMP","RECORD","Lvl_ft_Avg","Lvl_ft_Max","Lvl_ft_TMx","Rain_mm_Tot"
"TS","RN","feet","feet","feet","mm"
"","","Avg","Max","TMx","Tot"
"2021-03-04 00:00:00",0,10,11,"2021-03-03 23:10:00",0.2
"2021-03-04 {}:00:00",1,"NAN",-7999,"2021-03-04 00:10:00",0
"2021-03-06 00:00:00",2,1,2,"2021-03-04 00:10:00",0
"""
GKD_PREAMBLE = "Zeitbezug:;MEZ\nMessstellen-Nr.:;0815\n\n"
GHCN = '"STATION","DATE","MDPR","PRCP"\n"X1","2021-01-01","9","{}"\n'
HOBO_HEADER = (
    '"Plot Title: Pond"\n"#","Date Time, GMT-05:00","Water Temp, °F (LGR S/N: 1, SEN S/N: 1)"\n'
)
CONTENT_AND_EXPECTED_BY_LAYOUT = {
    "NDBC": (
        NDBC,
        {
            "data wind_direction": ("2021-03-04T05:00Z", [99, None]),
            "data wind_speed": ("2021-03-04T05:00Z", [5.5, None]),
            "data wave_height": ("2021-03-04T05:00Z", [1.25]),
            "data air_pressure": ("2021-03-04T05:00Z", [None, 999]),
        },
    ),
    "NDBC before 1999": (
        "YY MM DD hh WD WSPD\n87 12 31 23 999 4.5\n",
        {"data wind_speed": ("1987-12-31T23:00Z", [4.5])},
    ),
    "USGS RDB": (
        RDB,
        {
            "0123 water_level": ("2021-11-07T05:30Z", [3.048, None]),
            "0456 discharge": ("2021-11-07", [28.316846592]),
            "0456 USGS 00060 statistic 00001": ("2021-11-07", [2000]),
        },
    ),
    "TOA5": (
        TOA5.format("01"),
        {
            "Weir water_level": ("2021-03-04T00:00", [3.048, None, 0.3048]),
            "Weir rainfall": ("2021-03-04T00:00", [0.2, 0, 0]),
            "Weir Lvl_ft_Max": ("2021-03-04T00:00", [11, None, 2]),
        },
    ),
    "HOBO": (
        HOBO_HEADER + "1,07/26/21 11:00:00 PM,50\n2,07/27/21 12:00:00 AM,32\n",
        {"data water_temperature": ("2021-07-27T04:00Z", [10, 0])},
    ),
    "NOAA CO-OPS": (
        "Date,Time (GMT),Predicted (ft),Preliminary (ft),Verified (ft)\n"
        "2021/03/04,05:00,7,8,10\n2021/03/04,05:06,7,1,-\n",
        {"data water_level": ("2021-03-04T05:00Z", [3.048, 0.3048])},
    ),
    "Environment Agency": (
        "measure,date,dateTime,value\n"
        f"{EA_MEASURES_URL}a-1-flow-m-86400-m3s-qualified,2021-07-01,2021-07-01T09:00:00,2.5\n"
        f"{EA_MEASURES_URL}a-1-flow-max-86400-m3s-qualified,2021-07-01,2021-07-01T09:00:00,4\n"
        f"{EA_MEASURES_URL}E7-rainfall-tipping_bucket_raingauge-t-15_min-mm,,2021-07-01T09:00:00Z,0.2\n",
        {
            "a-1 discharge": ("2021-07-01T09:00Z", [2.5]),
            "a-1 flow-max": ("2021-07-01T09:00Z", [4]),
            "E7 rainfall": ("2021-07-01T09:00Z", [0.2]),
        },
    ),
    "DWD": (
        "STATIONS_ID;MESS_DATUM;QN_8;  R1;RS_IND;eor\n"
        "   44;2021070123;  3;  1.2;  1;eor\n   44;2021070200;  3; -999;  1;eor\n",
        {"44 rainfall": ("2021-07-01T23:00Z", [1.2, None])},
    ),
    "DWD, by the minute": (
        "STATIONS_ID;MESS_DATUM;  QN;RWS_10;eor\n44;199912312350;3;0.1;eor\n",
        {"44 rainfall": ("1999-12-31T22:50Z", [0.1])},
    ),
    "KNMI": (
        "# RH : in 0.1 mm\n# STN,YYYYMMDD,   HH,    T,   RH\n# \n"
        "  260,20210304,   24,  -15,   -1\n  260,20210305,    1,    3,   12\n",
        {
            "260 air_temperature": ("2021-03-05T00:00Z", [-1.5, 0.3]),
            "260 rainfall": ("2021-03-05T00:00Z", [0, 1.2]),
        },
    ),
    "Met Éireann": (
        MET_EIREANN,
        {
            "HILL TOP rainfall": ("2021-07-01T00:00Z", [0.4]),
            "HILL TOP air_temperature": ("2021-07-01T00:00Z", [11.5]),
            "HILL TOP wind_speed": ("2021-07-01T00:00Z", [18.52]),
        },
    ),
    "Rijkswaterstaat Waterinfo": (
        "MEETPUNT_IDENTIFICATIE;COMPARTIMENT_CODE;GROOTHEID_ CODE;EENHEID_CODE;WAARNEMINGDATUM;"
        "WAARNEMINGTIJD;NUMERIEKEWAARDE\rPier;OW;WATHTE;cm;01-07-2021;00:00:00;-43\r"
        "Pier;OW;WATHTE;cm;01-07-2021;00:10:00;999999999\rPier;LT;T;oC;01-07-2021;00:00:00;9,5\r",
        {
            "Pier water_level": ("2021-06-30T23:00Z", [-0.43, None]),
            "Pier air_temperature": ("2021-06-30T23:00Z", [9.5]),
        },
    ),
    "GKD Bayern": (
        GKD_PREAMBLE + 'Datum;"Abfluss [m³/s]";Prüfstatus\n"2021-07-01 00:00";1,250;Rohdaten\n',
        {"0815 discharge": ("2021-06-30T23:00Z", [1.25])},
    ),
    "GKD Bayern, daily": (
        GKD_PREAMBLE
        + '"Tageswerte Wasserstand [m ü. NN]"\nDatum;Mittelwert;Maximum;Minimum;Prüfstatus\n'
        "2021-07-01;394,37;394,4;394,3;Geprueft\n",
        {"0815 water_level": ("2021-07-01", [394.37])},
    ),
    "Fisheries and Oceans Canada": (
        "Station_Name,Cove, N.S.\nStation_Number,490\nTime_Zone,AST\nSLEV=Observed Water Level\n"
        "Obs_date,SLEV(metres),ATMS\n2021/07/01 00:00,1.5,\n",
        {"490 water_level": ("2021-07-01T04:00Z", [1.5])},
    ),
}


@pytest.mark.parametrize("name", CONTENT_AND_EXPECTED_BY_LAYOUT)
def test_layout_is_detected_and_parsed_without_options(parse_content, summarise_records, name):
    content, expected = CONTENT_AND_EXPECTED_BY_LAYOUT[name]
    result = parse_content(content)
    assert summarise_records(result) == expected
    assert name.startswith(result.format)
    assert not result.problems


def test_layout_timezone_overrides_timezone_option(parse_content, summarise_records):
    assert (
        summarise_records(parse_content(NDBC, timezone="Asia/Tokyo"))
        == CONTENT_AND_EXPECTED_BY_LAYOUT["NDBC"][1]
    )


def test_flag_columns_are_assigned_to_their_series(parse_content):
    def parse_flags(content):
        return {
            record.key.variable: record.get_flags_or_default().tolist()
            for record in parse_content(content).records
        }

    assert parse_flags(MET_EIREANN) == {
        "rainfall": ["2"],
        "air_temperature": ["0"],
        "wind_speed": ["7"],
    }
    assert (parse_flags(RDB)["water_level"], parse_flags(RDB)["discharge"]) == (
        ["A", "P Ice"],
        ["A:e"],
    )
    assert parse_flags(CONTENT_AND_EXPECTED_BY_LAYOUT["NOAA CO-OPS"][0]) == {
        "water_level": ["", "preliminary"]
    }


def test_preamble_sets_site_and_file_name_sets_station_code(write_file):
    assert parse_file(write_file(MET_EIREANN, "hly532.csv")).sites == {
        "532": Site("HILL TOP", 53.5, -6.25, 71)
    }
    assert parse_file(write_file(NDBC, "41001h2021.txt")).records[0].key.station == "41001"
    assert (
        parse_file(write_file(NDBC, "41001.txt"), ParseOptions("B")).records[0].key.station == "B"
    )


@pytest.mark.parametrize(("cell", "unit"), [("1.00", "in"), ("25.4", "mm"), ("254", "0.1 mm")])
def test_layout_with_several_possible_units_requires_unit_option(parse_content, cell, unit):
    with pytest.raises(FormatError, match="which unit 'PRCP' is in: give --unit"):
        parse_content(GHCN.format(cell))
    assert parse_content(GHCN.format(cell), unit=unit).records[0].values.tolist() == [25.4]


def test_midnight_logger_timestamps_are_dates_unless_timezone_is_set(
    parse_content, summarise_records
):
    daily = TOA5.replace("04 {}", "05 00")
    assert summarise_records(parse_content(daily))["Weir rainfall"][0] == "2021-03-04"
    assert (
        summarise_records(parse_content(daily, timezone="-06:00"))["Weir rainfall"][0]
        == "2021-03-04T06:00Z"
    )


def test_ambiguous_two_digit_year_raises_error(parse_content):
    with pytest.raises(FormatError, match="'21/07/26' may have the year first"):
        parse_content(HOBO_HEADER + "1,21/07/26 23:00:00,50\n2,21/07/27 00:00:00,32\n")
