"""The flags of sky-uk's etcd-bootstrap and a few of our own, parsed as Go programs parse them."""

from __future__ import annotations

from collections.abc import Mapping

VERSION = "0.1.0"

Flags = dict[str, str]
"""Each flag's value, by its long name. A switch's value is `true` or empty."""

_SWITCH = "switch"
_SHORT = {"o": "output-file", "X": "debug", "r": "registration-provider", "h": "help"}
_TRUTH = {
    **dict.fromkeys(("1", "t", "true"), "true"),
    **dict.fromkeys(("0", "f", "false"), ""),
}
_UNITS = {"s": 1, "m": 60, "h": 3600}
_HIGHEST = {"expected-size": 999, "vsphere-port": 65535, "max-api-attempts": 999}
TLS_FILES = ("tls-ca", "tls-cert", "tls-key", "tls-peer-ca", "tls-peer-cert", "tls-peer-key")

# By each flag's name: its default, and its help text.
_GLOBAL = {
    "output-file": ("/var/run/etcd-bootstrap.conf", "where to write etcd's variables"),
    "data-dir": ("", "etcd's data directory (default $ETCD_DATA_DIR)"),
    "expected-size": ("", "how many machines create the cluster"),
    "wait": ("5m", "how long to wait for machines and peers"),
    "dry-run": (_SWITCH, "change nothing, and print the variables"),
    "debug": (_SWITCH, "log every answer"),
    "version": (_SWITCH, "print the version"),
    "help": (_SWITCH, "print this"),
}
_SHARED = {
    "srv-domain-name": ("", "for srv: the domain of the SRV records"),
    "srv-service": ("etcd-bootstrap", "for srv: the service of the SRV records"),
    "enable-tls": (_SWITCH, "use TLS; needs the six files below"),
    "tls-ca": ("", "the CA of server and client certificates"),
    "tls-cert": ("", "the server certificate"),
    "tls-key": ("", "its key"),
    "tls-peer-ca": ("", "the CA of peer certificates"),
    "tls-peer-cert": ("", "the peer certificate"),
    "tls-peer-key": ("", "its key"),
}
_PROVIDERS = {
    "aws": {
        "instance-lookup-method": ("asg", "asg or srv"),
        "registration-provider": ("noop", "noop, lb, or dns (also spelt route53)"),
        "r53-zone-id": ("", "for dns: the hosted zone"),
        "dns-hostname": ("", "for dns: the record's name, without the zone's domain"),
        "lb-target-group-name": ("", "for lb: the target group"),
    },
    "gcp": {
        "instance-lookup-method": ("labels", "labels or srv"),
        "project-id": ("", "the instances' project"),
        "environment": ("", "the value of their `environment` label"),
        "role": ("", "the value of their `role` label"),
    },
    "vmware": {
        "instance-lookup-method": ("tags", "tags or srv"),
        "vsphere-username": ("", "a user who may read VMs; the password is $VSPHERE_PASSWORD"),
        "vsphere-host": ("", "vCenter's host"),
        "vsphere-port": ("443", "vCenter's port"),
        "insecure-skip-verify": (_SWITCH, "accept any certificate from vCenter"),
        "max-api-attempts": ("3", "attempts at each call to vCenter"),
        "vm-name": ("", "this VM's exact name"),
        "environment": ("", "the value of `tags_environment` in the VMs' extraConfig"),
        "role": ("", "the value of `tags_role`"),
    },
}
_REQUIRED = {
    "asg": (),
    "srv": ("srv-domain-name", "srv-service"),
    "labels": ("project-id", "environment", "role"),
    "tags": ("vsphere-username", "vsphere-host", "vm-name", "environment", "role"),
    "noop": (),
    "dns": ("r53-zone-id", "dns-hostname"),
    "lb": ("lb-target-group-name",),
}
_KNOWN = {
    name: flag for table in (_GLOBAL, _SHARED, *_PROVIDERS.values()) for name, flag in table.items()
}
_OVERVIEW = """Usage: etcd-bootstrap COMMAND [flags]

Run once before etcd, to write the variables that it starts with:
  aws      find the machines by Auto Scaling group, or by SRV records
  gcp      find them by labels, or by SRV records
  vmware   find them by extraConfig tags, or by SRV records

On a machine that pulumi-etcd runs:
  agent    form the cluster and keep it healthy
  order    give the agents an order

`etcd-bootstrap COMMAND --help` lists a command's flags."""


class Misuse(Exception):
    """The command line is wrong."""


class Shown(Exception):
    """The command line asks only for the help or the version, which is this exception's message."""


def parse(argv: list[str], environment: Mapping[str, str]) -> Flags:
    """Return the checked value of every flag of the provider, and its name under `provider`."""
    words, given = _split(argv)
    if words[:1] == ["help"]:
        words, given = words[1:], {"help": "true"}
    provider = words[0] if words else ""
    if given.get("version"):
        raise Shown(f"etcd-bootstrap version {VERSION} (pulumi-etcd)")
    if given.get("help"):
        raise Shown(_help(provider))
    if provider not in _PROVIDERS:
        problem = f"unknown command {provider!r}" if provider else "a command is required"
        raise Misuse(f"{problem}\n\n{_OVERVIEW}")
    table = {**_GLOBAL, **_SHARED, **_PROVIDERS[provider]}
    if foreign := [name for name in given if name not in table]:
        raise Misuse(f"{provider} has no flag --{foreign[0]}: see `{provider} --help`")
    if words[1:]:
        raise Misuse(
            f"unexpected argument {words[1]!r}: a switch takes its value as --switch=false"
        )
    flags = {name: "" if default == _SWITCH else default for name, (default, _) in table.items()}
    flags.update(given, provider=provider)
    flags["data-dir"] = flags["data-dir"] or environment.get("ETCD_DATA_DIR", "")
    _check(flags, environment)
    return flags


def seconds(text: str) -> float:
    number, unit = (text[:-1], text[-1]) if text[-1:] in _UNITS else (text, "s")
    if not (number.isascii() and number.replace(".", "", 1).isdigit()):
        raise Misuse(f"--wait is {text!r}: give a duration such as 90s or 5m")
    return float(number) * _UNITS[unit]


def _split(argv: list[str]) -> tuple[list[str], Flags]:
    """Return the positional arguments, and the flags that were given."""
    words: list[str] = []
    given: Flags = {}
    rest = list(argv)
    while rest:
        word = rest.pop(0)
        if word == "--":
            return words + rest, given
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
        elif word.startswith("-") and word[1:2] in _SHORT:
            name, equals, value = _SHORT[word[1]], word[2:3], word[2:].removeprefix("=")
            if _KNOWN[name][0] == _SWITCH and equals not in ("", "="):
                rest.insert(0, f"-{value}")  # More short flags follow in the same word.
                equals = ""
        elif word.startswith("-"):
            name = ""
        else:
            words.append(word)
            continue
        if name not in _KNOWN:
            raise Misuse(f"unknown flag {word.partition('=')[0]}: see --help")
        if _KNOWN[name][0] == _SWITCH:
            if equals and value.lower() not in _TRUTH:
                raise Misuse(f"--{name} is {value!r}: give true or false")
            given[name] = _TRUTH[value.lower()] if equals else "true"
        elif equals or rest:
            given[name] = value if equals else rest.pop(0)
        else:
            raise Misuse(f"the flag --{name} needs a value")
    return words, given


def _check(flags: Flags, environment: Mapping[str, str]) -> None:
    if flags.get("registration-provider") == "route53":
        flags["registration-provider"] = "dns"
    default_method = _PROVIDERS[flags["provider"]]["instance-lookup-method"][0]
    choices = {
        "instance-lookup-method": (default_method, "srv"),
        "registration-provider": ("noop", "lb", "dns"),
    }
    required = ["output-file"]
    for name in filter(flags.__contains__, choices):
        if flags[name] not in choices[name]:
            raise Misuse(f"--{name} is {flags[name]!r}: give {' or '.join(choices[name])}")
        required += _REQUIRED[flags[name]]
    for name in (*required, *(TLS_FILES if flags["enable-tls"] else ())):
        if not flags[name].strip():
            raise Misuse(f"The --{name} flag is required")
    if flags["instance-lookup-method"] == "tags" and not environment.get("VSPHERE_PASSWORD"):
        raise Misuse("The VSPHERE_PASSWORD environment variable is required")
    for name, most in _HIGHEST.items():
        text = flags.get(name, "1")
        fits = text.isascii() and text.isdigit() and 0 < int(text[:9]) <= most
        if not fits and (text or name != "expected-size"):
            raise Misuse(f"--{name} is {text!r}: give a whole number from 1 to {most}")
    seconds(flags["wait"])


def _help(provider: str) -> str:
    if provider in _PROVIDERS:
        own = _describe({**_PROVIDERS[provider], **_SHARED})
        top = f"Usage: etcd-bootstrap {provider} [flags]\n\nFlags:\n{own}"
    else:
        top = _OVERVIEW
    return f"{top}\n\nFlags of aws, gcp and vmware:\n{_describe(_GLOBAL)}"


def _describe(table: Mapping[str, tuple[str, str]]) -> str:
    short = {name: f"-{letter}," for letter, name in _SHORT.items()}
    return "\n".join(
        f"  {short.get(name, ''):4}--{name:24}{purpose}"
        + (f" (default {default})" if default not in ("", _SWITCH) else "")
        for name, (default, purpose) in table.items()
    )
