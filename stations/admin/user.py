"""The admin page of user accounts."""

from django.contrib import admin
from django.contrib.auth import admin as auth
from django.contrib.auth.models import Group, User

admin.site.unregister([Group, User])


@admin.register(User)
class UserAdmin(auth.UserAdmin):
    """Omits Django's groups and permissions, because access depends on roles in a network."""

    fieldsets = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        ("Access", {"fields": ["is_active", "is_staff", "is_superuser"]}),
    ]
    list_filter = ["is_active", "is_staff", "is_superuser"]
