"""The page on which users subscribe to and unsubscribe from the e-mail digest."""

from typing import cast

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.forms import modelform_factory
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from stations.models import Subscription
from stations.services.alerts import digest

SubscriptionForm = modelform_factory(Subscription, fields=["address", "hours"])


@login_required
def manage_subscription(request: HttpRequest) -> HttpResponse:
    """Show the subscription form, or apply it and redirect."""
    user = cast(User, request.user)
    subscription = Subscription.objects.filter(user=user).first()
    initial = None if subscription else {"address": user.email}
    form = SubscriptionForm(request.POST or None, initial=initial, instance=subscription)
    if "unsubscribe" in request.POST:
        digest.unsubscribe_user(user)
    elif form.is_valid():
        digest.subscribe_user(user, **form.cleaned_data)
    else:
        context = {
            "form": form,
            "subscription": subscription,
            "is_email_enabled": digest.is_email_enabled(),
        }
        return render(request, "alerts.html", context)
    return redirect("alerts")
