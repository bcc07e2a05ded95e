import pytest
import requests

from stations.api import throttling
from stations.services import tokens


def get_status_code(client, token):
    return client.get("/api/v1/networks/", headers={"Authorization": f"Token {token}"}).status_code


def test_throttled_token_gets_retry_after_and_blocks_no_other_token(client, admin_user, settings):
    settings.API_REQUESTS_PER_MINUTE = 3
    busy, other = tokens.issue_token(admin_user), tokens.issue_token(admin_user)
    assert [get_status_code(client, busy) for _ in range(4)] == [200, 200, 200, 429]
    response = client.get("/api/v1/runs/", headers={"Authorization": f"Token {busy}"})
    assert 0 < int(response["Retry-After"]) <= 61
    assert get_status_code(client, other) == 200


def test_invalid_tokens_are_throttled_without_blocking_a_valid_one(client, admin_user, monkeypatch):
    monkeypatch.setattr(throttling, "MAX_ANONYMOUS_REQUESTS_PER_MINUTE", 2)
    assert [get_status_code(client, f"wrong{index}") for index in range(3)] == [401, 401, 429]
    assert get_status_code(client, tokens.issue_token(admin_user)) == 200


@pytest.mark.usefixtures("transactional_db")
def test_all_web_processes_share_one_count(client, web):
    for _ in range(throttling.MAX_ANONYMOUS_REQUESTS_PER_MINUTE):
        get_status_code(client, "wrong")
    response = requests.get(f"{web}/api/v1/networks/", headers={"Authorization": "Token wrong"})
    assert response.status_code == 429


def test_tokens_are_revoked_individually_or_by_user(client, admin_user):
    first, second, third = (tokens.issue_token(admin_user) for _ in range(3))
    assert tokens.revoke_tokens(first) == 1
    assert [get_status_code(client, token) for token in (first, second)] == [401, 200]
    assert tokens.revoke_tokens(admin_user.username) == 2
    assert get_status_code(client, third) == 401
