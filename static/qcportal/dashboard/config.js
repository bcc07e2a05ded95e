// Constants that the server embeds in the page; see build_client_config in client_config.py.
export const config = JSON.parse(document.getElementById("dashboard-config").textContent);
