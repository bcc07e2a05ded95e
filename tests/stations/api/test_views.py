import json

import pytest
from django.core.management import call_command

from stations.formats.records import TimeBasis
from stations.services.review import episode_decisions
from tests.stations.helpers import import_series, run_fake_check


def fetch_field(api, path, field):
    response = api.get(f"/api/v1/{path}")
    assert response.status_code == 200, response.content
    return [row[field] for row in json.loads(response.getvalue())["results"]]


def test_stations_come_with_their_worst_open_level_and_as_geojson(api, series):
    assert fetch_field(api, "stations/", "worst_level") == [4, None]
    bonn, unlocated = api.get("/api/v1/stations/?format=geojson").json()["features"]
    assert bonn["geometry"] == {"type": "Point", "coordinates": [7.1, 50.7]}
    assert (bonn["properties"]["open_faults"], bonn["properties"]["open_gaps"]) == (2, 1)
    assert unlocated["geometry"] is None


@pytest.mark.parametrize(
    ("path", "stations"),
    [
        ("stations/?bbox=7,50,8,51", ["007"]),
        ("stations/?bbox=7.1,50.7,8,51", ["007"]),
        ("stations/?bbox=50,7,51,8", []),
        ("stations/?bbox=170,50,8,51", ["007"]),
        ("stations/?bbox=170,50,-170,51", []),
        ("series/?station=007&variable=Stage&network=River", ["007"]),
        ("series/?station=7", []),
        ("series/?variable=discharge", []),
        ("series/?network=Elsewhere", []),
        ("episodes/?status=kept", ["B"]),
        ("episodes/?start=2024-01-01T02:30Z&end=2024-01-01", ["007"]),
        ("episodes/queue/?kind=spike", ["007", "007"]),
        ("events/?status=detected&station=007", ["007"]),
        ("exclusions/?station=007", ["007"]),
        ("episodes/?status=open&kind=gap&level=6", ["007"]),
        ("episodes/?series=99999999999999999999999", []),
    ],
)
def test_lists_are_filtered(api, series, path, stations):
    assert fetch_field(api, path, "code" if path.startswith("stations") else "station") == stations


def test_network_filter_accepts_an_id(api, series, network):
    assert fetch_field(api, f"series/?network={network.pk}", "station") == ["007", "B"]


def test_episodes_come_worst_first_with_gaps_last_and_cleared_ones_on_request(api, series):
    assert fetch_field(api, "episodes/", "consequence") == [1234.5678, 99, 60, 1000]
    run_fake_check(series, spike_threshold=100)
    assert fetch_field(api, "episodes/", "consequence") == [1234.5678, 60, 1000]
    assert fetch_field(api, "episodes/?status=cleared", "consequence") == [99]


def test_next_leads_through_all_pages(api, series):
    pages, url = [], "/api/v1/episodes/?limit=3"
    while url:
        page = api.get(url).json()
        pages.append([row["id"] for row in page["results"]])
        url = page["next"]
    everything = fetch_field(api, "episodes/", "id")
    assert pages == [everything[:3], everything[3:]]


def test_accept_returns_the_decision_or_409_on_conflict(api, series):
    episode = api.get("/api/v1/episodes/?status=open").json()["results"][0]
    url = f"/api/v1/episodes/{episode['id']}/"
    stale = episode["version"] + 1
    assert api.post(f"{url}accept/", {"version": stale}, "application/json").status_code == 409
    assert api.post(f"{url}accept/?version={stale}", {"comment": "Fine"}).status_code == 409

    decision = api.post(f"{url}accept/", {"version": episode["version"], "comment": "Ice"}).json()
    assert (decision["action"], decision["comment"], decision["count"]) == ("accept", "Ice", 1)
    assert api.get(url).json() == episode | {"status": "accepted", "decision": decision["id"]}
    assert api.post(f"{url}keep/").status_code == 409

    undo = api.post(f"/api/v1/decisions/{decision['id']}/undo/").json()
    assert undo["undoes"] == decision["id"]
    assert fetch_field(api, f"decisions/?episode={episode['id']}", "undone_by") == [
        None,
        undo["id"],
    ]
    assert api.get(url).json() == episode


def post_json(api, path, **body):
    return api.post(f"/api/v1/{path}/", body, "application/json")


def test_a_range_is_previewed_decided_and_undone(api, series):
    edit = {"action": "set", "start": "2024-01-01T01:00Z", "end": "2024-01-01"}
    edit |= {"times": ["2024-01-01T01:00Z", "2024-01-01T03:00Z"], "values": [None, 2.5]}
    preview = post_json(api, f"series/{series.pk}/preview", **edit).json()
    assert preview["changes"] == [
        {"time": "2024-01-01T01:00:00Z", "channel": None, "before": 2, "after": None},
        {"time": "2024-01-01T03:00:00Z", "channel": None, "before": None, "after": 2.5},
    ]
    decide = f"series/{series.pk}/decide"
    decision = post_json(
        api, decide, **edit, version=preview["version"], comment="Staff gauge"
    ).json()
    assert (decision["summary"], decision["count"]) == ("Set by hand", 2)
    assert post_json(api, decide, **edit, version=preview["version"]).status_code == 409
    offset = {"action": "offset", "start": "2024-01-01", "offset": 1}
    assert list(post_json(api, decide, **offset).json()) == ["end"]  # open-ended only on purpose
    later_decision = post_json(api, decide, **offset, end=None).json()

    undo = api.get(f"/api/v1/decisions/{decision['id']}/undo-preview/").json()
    assert [decision["id"] for decision in undo["later"]] == [later_decision["id"]]
    assert [(row["before"], row["after"]) for row in undo["changes"]] == [(None, 3), (3.5, None)]
    as_of_path = f"series/{series.pk}/values/?as_of={decision['created']}"
    assert fetch_field(api, as_of_path, "value") == [1234.5678, None, 99, 2.5, 3]


def test_filtered_episodes_are_previewed_accepted_and_undone_as_a_batch(api, network):
    run_fake_check(import_series(network, [1, 9, 9], [0, 2, 4]))
    bulk = api.get("/api/v1/episodes/bulk/?kind=gap").json()
    assert (len(bulk["versions"]), bulk["values"]) == (2, 2)
    decisions = post_json(
        api, "episodes/decide", action="accept", versions=bulk["versions"]
    ).json()["results"]
    assert fetch_field(api, "episodes/", "status") == ["accepted"] * 2
    assert len(post_json(api, f"decisions/{decisions[0]['id']}/undo-batch").json()["results"]) == 2
    assert fetch_field(api, "episodes/", "status") == ["open"] * 2
    assert post_json(api, "episodes/decide", action="keep", versions={"x": 1}).status_code == 400


def test_snooze_label_and_overview_return_the_new_state(api, series, network):
    gap, event = series.episodes.filter_gaps().get(), series.events.get()
    assert (
        post_json(api, f"episodes/{gap.pk}/snooze", until="2999-01-01").json()["status"]
        == "snoozed"
    )
    assert post_json(api, f"events/{event.pk}/dismiss").json()["status"] == "dismissed"
    overview = api.get(f"/api/v1/networks/{network.pk}/overview/").json()
    assert overview["backlog"] == {"spike": 2}
    assert overview["dismissed"] == {"spike": {"kept": 1, "decided": 1}}
    assert overview["levels"] == {"2024-01-01": [2, 0, 0, 0, 3, 0, 1]}


def test_links_are_lines_that_cross_the_date_line_the_short_way(api, series, network):
    def fetch_link_coordinates(source, target):
        for code, position in (("B", source), ("007", target)):
            network.stations.filter(code=code).update(location=position)
        [feature] = api.get("/api/v1/links/?format=geojson&season=year").json()["features"]
        assert feature["properties"]["weight"] == 1
        return feature["geometry"] and feature["geometry"]["coordinates"]

    assert fetch_link_coordinates(None, "POINT(7 50)") is None
    assert fetch_link_coordinates("POINT(8 49)", "POINT(7 50)") == [[8, 49], [7, 50]]
    assert fetch_link_coordinates("POINT(179 0)", "POINT(-179 2)") == [
        [[179, 0], [180, 1]],
        [[-180, 1], [-179, 2]],
    ]


def test_a_daily_series_and_its_episodes_keep_their_dates(api, network):
    run_fake_check(import_series(network, [99], [24], clock=TimeBasis.DATE))
    assert (
        fetch_field(api, "series/", "end")
        == fetch_field(api, "episodes/", "start")
        == ["2024-01-02"]
    )


def test_bad_parameters_are_named_in_a_400(api, series):
    values = f"series/{series.pk}/values/"
    bad = {
        "stations/": ["bbox=1,2,3", "bbox=a,b,c,d", "bbox=nan,0,1,1", "bbox=0,9,1,1", "format=kml"],
        "series/": ["station=%00", "network=%00", "limit=0", "limit=many", "offset=-1"],
        "episodes/": ["status=done", "series=1.5", "series=Bonn", "level=7", "start=soon"],
        "runs/": ["state=asleep"],
        values: [
            *("start=yesterday", "end=2024-02-30", "start=0001-01-01T00:00%2B05:00"),
            *("end=2023-01-01&start=2024-01-01", "format=kml", "bands=perhaps", "as_of=then"),
            "aproved=true",
        ],
    }
    for path, queries in bad.items():
        for query in queries:
            response = api.get(f"/api/v1/{path}?{query}")
            assert (response.status_code, list(response.json())) == (400, [query.split("=")[0]])

    accept = f"/api/v1/episodes/{series.episodes.first().pk}/accept/"
    for body in (
        "{",
        "[1]",
        '{"version": "new"}',
        '{"comment": "\\u0000"}',
        '{"comment": "\\ud800"}',
    ):
        assert api.post(accept, body, "application/json").status_code == 400
    assert api.get(f"/api/v1/series/?offset={10**30}").json()["results"] == []


def test_a_list_takes_the_same_few_queries_however_long(
    api, series, network, reviewer, django_assert_num_queries
):
    for station in "CDE":
        episode_decisions.undo_decision(
            reviewer,
            episode_decisions.keep_episode(
                reviewer, *run_fake_check(import_series(network, [99], station=station))
            ),
        )
    names = ["networks", "stations", "episodes", "episodes/queue", "decisions", "events", "links"]
    for name in [*names, "exclusions", "runs", "approvals"]:
        with django_assert_num_queries(3):  # the token, the count, the page
            api.get(f"/api/v1/{name}/")
    for name in ("uploads", "series"):  # and the files, or the cursor
        with django_assert_num_queries(4):
            api.get(f"/api/v1/{name}/")


def test_the_schema_is_valid_and_complete(tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yml")
    assert "/api/v1/series/{id}/values/" in (tmp_path / "schema.yml").read_text()


def test_the_docs_page_needs_no_other_host(web, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"{web}/api/v1/docs/")
    page.get_by_text("/accept").first.wait_for()
    assert all(url.startswith(web) for url in requests)
