"""Tests of the admin pages of user accounts."""


def test_user_pages_omit_groups(admin_client, admin_user):
    for url in (
        "/admin/",
        "/admin/auth/user/add/",
        f"/admin/auth/user/{admin_user.pk}/change/",
    ):
        response = admin_client.get(url)
        assert (response.status_code, "Groups" in response.text) == (200, False)
