"""Settings from environment variables."""

from reward_designer_service.server.settings import Settings


def test_kubernetes_service_link_is_ignored_as_port(monkeypatch):
    monkeypatch.setenv("REWARD_DESIGNER_PORT", "tcp://10.0.0.7:80")
    assert Settings().port == 8000


def test_invalid_setting_is_named_in_the_error(command):
    completed = command("serve", env={"REWARD_DESIGNER_WORKERS": "many"})
    assert completed.returncode == 2
    assert "REWARD_DESIGNER_WORKERS" in completed.stderr
