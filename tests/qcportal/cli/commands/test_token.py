"""`qcportal token` and `qcportal revoke`."""

import os

from tests.portal import Portal


def test_printed_token_authenticates_until_revoked(transactional_db, client, django_user_model):
    output = Portal(os.environ["QCPORTAL_HOME"]).run_command("token", "ada", "--admin").stdout
    [token] = output.splitlines()
    response = client.get("/api/v1/networks/", headers={"Authorization": f"Token {token}"})
    assert response.status_code == 200
    assert django_user_model.objects.get(username="ada").is_superuser

    revoke_result = Portal(os.environ["QCPORTAL_HOME"]).run_command("revoke", "ada")
    assert revoke_result.stdout == "Revoked 1 token.\n"
    response = client.get("/api/v1/networks/", headers={"Authorization": f"Token {token}"})
    assert response.status_code == 401
