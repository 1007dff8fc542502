"""Makes our own code err."""


def distort(monkeypatch, owner, name, change):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: change(original(*given, **named)))
