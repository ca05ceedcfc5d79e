"""moto in this process, one request at a time, corrected where the lab depends on it."""

import collections
import contextlib
import io
import threading
from unittest import mock

import boto3
from moto.autoscaling import models as groups
from moto.core import DEFAULT_ACCOUNT_ID as ACCOUNT
from moto.core.base_backend import BackendDict
from moto.ec2 import models as ec2
from moto.ec2.exceptions import EC2ClientError
from moto.elbv2.models import elbv2_backends
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.route53.models import route53_backends
from moto.s3.models import FakeDeleteMarker
from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from tests.lab.aws.account import Account
from tests.support.aws.corrections import correct

REGION = "us-east-1"
_Instance, _Ec2 = ec2.instances.Instance, ec2.EC2Backend
_terminate, _attach_interface = _Instance.terminate, _Ec2.attach_network_interface
_attach_volume, _create_interface = _Ec2.attach_volume, _Ec2.create_network_interface
_detach_interface = _Ec2.detach_network_interface
_delete_group = groups.AutoScalingBackend.delete_auto_scaling_group


class _Launching:
    """moto's backends are the process's, so one simulator runs at a time."""

    account = None


class Quiet(WSGIRequestHandler):
    def log(self, *line):
        pass


class Simulator:
    def __init__(self):
        correct()
        BackendDict.reset()
        self.lock = threading.RLock()
        self.ec2 = ec2.ec2_backends[ACCOUNT][REGION]
        self.autoscaling = groups.autoscaling_backends[ACCOUNT][REGION]
        self.elb = elbv2_backends[ACCOUNT][REGION]
        self.iam = iam_backends[ACCOUNT]["aws"]
        self.route53 = route53_backends[ACCOUNT]["aws"]
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._cleanup = contextlib.ExitStack()
        for owner, name, correction in _CORRECTIONS:
            self._cleanup.enter_context(mock.patch.object(owner, name, correction, create=True))
        server = make_server("127.0.0.1", 0, Request.application(self.answer), True, 1, Quiet)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._cleanup.callback(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}"
        """For Pulumi and the test, which may do anything."""

        self.account = _Launching.account = Account(self)

    def close(self):
        self._cleanup.close()

    def answer(self, request):
        with self.lock:
            body = request.get_data()
            request.environ["wsgi.input"] = io.BytesIO(body)
            request.environ.pop("werkzeug.request", None)
            own = self.account.answer(request, body)
            return own or Response.from_app(self._moto, request.environ, buffered=True)

    def client(self, service):
        return boto3.Session("test", "test", region_name=REGION).client(
            service, endpoint_url=self.url
        )


def finish_termination(instance):
    """Only once its machine has stopped are its volumes and interfaces free for another."""
    for interface in list(instance.nics.values()):
        if interface.device_index:
            instance.detach_eni(interface)
    _terminate(instance)


def _begin_termination(instance):
    before = ec2.instances.InstanceState(instance.state, instance._state.code)
    if instance.state != "terminated":
        instance._state.name, instance._state.code = "shutting-down", 32
    return before


def _launch(group, count, tags):
    """moto fills one subnet, and from the template's default version."""
    template = group.ec2_launch_template
    version = template.get_version(group.launch_template_version)
    # A root volume without a size has that of the image.
    devices = [
        {**d, "Ebs": {"VolumeSize": 8, **d["Ebs"]}} for d in version.data["BlockDeviceMappings"]
    ]
    for _ in range(count):
        if not _Launching.account.may_launch(group):
            return
        used = collections.Counter(state.instance.subnet_id for state in group.instance_states)
        (instance,) = group.autoscaling_backend.ec2_backend.run_instances(
            *(version.image_id, 1, version.user_data, []),
            instance_type=version.instance_type,
            is_instance_type_default=False,
            block_device_mappings=devices,
            tags={"instance": {**tags, groups.ASG_NAME_TAG: group.name}},
            launch_template={"LaunchTemplateId": template.id, "Version": version.number},
            subnet_id=min(group.vpc_zone_identifier.split(","), key=lambda key: used[key]),
        ).instances
        instance.autoscaling_group, instance.template = group, version.data
        protected = group.new_instances_protected_from_scale_in
        state = groups.InstanceState(instance, protected_from_scale_in=protected)
        group.instance_states.append(state)


def _forget_terminated(backend, ids):
    """moto replaces an instance even in a group that is above its capacity."""
    for group in backend.autoscaling_groups.values():
        group.instance_states = [s for s in group.instance_states if s.instance.id not in ids]
        group.set_desired_capacity(group.desired_capacity)


def _delete_with_instances(backend, name):
    """A group that is deleted by force takes protected instances with it too."""
    if group := backend.autoscaling_groups.get(name):
        for state in group.instance_states:
            state.protected_from_scale_in = False
    _delete_group(backend, name)


def _create_with_free_address(backend, subnet, private_ip_address, *more, **named):
    """moto picks at random, and so at times the router's address or another interface's."""
    if not private_ip_address and not named.get("private_ip_addresses"):
        private_ip_address = subnet.get_available_subnet_ip(instance=None)
    return _create_interface(backend, subnet, private_ip_address, *more, **named)


def _attach_free_interface(backend, eni_id, instance_id, device_index):
    interface = backend.get_network_interface(eni_id)
    if interface.instance:
        raise EC2ClientError("InvalidNetworkInterface.InUse", f"{eni_id} is currently in use.")
    _check_zone(backend, instance_id, interface.subnet.availability_zone)
    return _attach_interface(backend, eni_id, instance_id, device_index)


def _attach_free_volume(backend, volume_id, instance_id, *more, **named):
    volume = backend.get_volume(volume_id)
    if volume.attachment:
        raise EC2ClientError("VolumeInUse", f"{volume_id} is already attached to an instance")
    _check_zone(backend, instance_id, volume.zone.name)
    return _attach_volume(backend, volume_id, instance_id, *more, **named)


def _detach_unless_shutting_down(backend, attachment_id):
    for interface in backend.enis.values():
        if interface.attachment_id == attachment_id and interface.instance.state == "shutting-down":
            raise EC2ClientError("IncorrectInstanceState", f"{interface.id} is in use")
    return _detach_interface(backend, attachment_id)


def _check_zone(backend, instance_id, zone):
    if backend.get_instance(instance_id).availability_zone != zone:
        raise EC2ClientError("InvalidVolume.ZoneMismatch", f"{instance_id} is not in {zone}")


_CORRECTIONS = [
    # moto fails on deleting a key whose last version is a marker.
    (FakeDeleteMarker, "dispose", lambda marker: None),
    (_Instance, "terminate", _begin_termination),
    (_Ec2, "attach_network_interface", _attach_free_interface),
    (_Ec2, "create_network_interface", _create_with_free_address),
    (_Ec2, "detach_network_interface", _detach_unless_shutting_down),
    (_Ec2, "attach_volume", _attach_free_volume),
    (groups.FakeAutoScalingGroup, "replace_autoscaling_group_instances", _launch),
    (groups.AutoScalingBackend, "notify_terminate_instances", _forget_terminated),
    (groups.AutoScalingBackend, "delete_auto_scaling_group", _delete_with_instances),
]
