"""Which app an unmodified scheduler sends to hosts that this machine cannot be."""

import re
import urllib.request
from functools import partial

import pytest

from tests.support.boinc_client import wait_until
from tests.support.boinc_project import WINDOWS_HEADER, WRAPPERS_WORDS, dummy_wrapped_bundle
from tests.support.cli import exact

pytestmark = [pytest.mark.boinc_server, pytest.mark.xdist_group("server")]

REQUEST = """<scheduler_request>
<authenticator>{key}</authenticator>
<platform_name>{platform}</platform_name>
<core_client_major_version>7</core_client_major_version>
<core_client_minor_version>20</core_client_minor_version>
<client_cap_plan_class>1</client_cap_plan_class>
<work_req_seconds>1</work_req_seconds>
<cpu_req_secs>{cpu_seconds}</cpu_req_secs>
{gpus}
<host_info>
<p_ncpus>{cpus}</p_ncpus>
<p_fpops>4e9</p_fpops>
<p_features>{features}</p_features>
<m_nbytes>8e9</m_nbytes>
<d_total>1e11</d_total>
<d_free>1e11</d_free>
<os_name>{name}</os_name>
<os_version>{version}</os_version>
</host_info>
</scheduler_request>
"""
GPU = """<coprocs>
<coproc_{tag}>
<count>1</count>
<have_opencl>1</have_opencl>
<req_secs>1e6</req_secs>
<req_instances>1</req_instances>
<peak_flops>5e12</peak_flops>
<coproc_opencl>
<double_fp_config>{doubles}</double_fp_config>
<global_mem_size>{memory}</global_mem_size>
<opencl_device_version>OpenCL 1.2</opencl_device_version>
</coproc_opencl>
</coproc_{tag}>
</coprocs>"""


def test_windows_hosts_get_the_class_that_suits_them(boinc_server, tmp_path):
    def classes_sent(release, build, features="fpu sse2 pni", cpus=1, gpus=""):
        request = REQUEST.format(
            key=boinc_server.new_account(),
            platform="windows_x86_64",
            features=features,
            cpus=cpus,
            gpus=gpus,
            cpu_seconds=int(not gpus),
            name=f"Microsoft Windows {release}",
            version=f"Professional x64 Edition, ({build})",
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        scheduler = f"{boinc_server.url.rstrip('/')}_cgi/cgi"
        with direct.open(scheduler, request.encode()) as reply:
            return set(re.findall("<plan_class>(.*?)</plan_class>", reply.read().decode()))

    def gpu_classes_sent(tag, doubles=63, memory=4 << 30):
        gpus = GPU.format(tag=tag, doubles=doubles, memory=memory)
        return classes_sent(11, "10.00.26100.00", gpus=gpus)

    (tmp_path / "wrapper.exe").write_bytes(WINDOWS_HEADER + WRAPPERS_WORDS)
    bundle = dummy_wrapped_bundle(tmp_path / "windows", "windows-x86_64")
    for signature in bundle.glob("*.sig"):
        signature.unlink()
    options = "--app", bundle, "--wrapper", tmp_path / "wrapper.exe"
    exact("project", "install", boinc_server.project.root, *options)
    boinc_server.stop()
    boinc_server.start()
    name = f"test-{boinc_server.new_account()}"
    boinc_server.exact("submit", "--yes", "mnist-sample", "--name", name)
    try:
        sent = wait_until(lambda: classes_sent(10, "10.00.19045.00"), "a task")
        assert sent == {"exact_wrapped_windows_x86_64"}
        assert not classes_sent(7, "06.01.7601.00")
        assert not classes_sent(10, "10.00.19045.00", features="fpu sse2")
        assert classes_sent(11, "10.00.26100.00") == sent
        threaded = {"exact_wrapped_windows_x86_64_mt"}
        wait_until(lambda: classes_sent(11, "10.00.26100.00", cpus=8) == threaded, "threads")
        for tag, word in ("cuda", "nvidia"), ("ati", "ati"), ("intel_gpu", "intel_gpu"):
            assert not gpu_classes_sent(tag, doubles=0)
            assert not gpu_classes_sent(tag, memory=1 << 30)
            sent = wait_until(partial(gpu_classes_sent, tag), f"a task for {word}")
            assert sent == {f"exact_wrapped_windows_x86_64_opencl_{word}"}
    finally:
        boinc_server.exact("cancel", name)
