"""As much of a BOINC project as the suite looks at, without BOINC's server programs."""

import getpass
import shutil

from sqlalchemy import create_engine, make_url

from daemons.boinc import tables
from daemons.boinc.project import Project
from daemons.boinc.suite import plan_class, wrapped_plan_class
from daemons.install.bundle import Bundle, content_tag, read_bundle, write_bundle
from daemons.install.check import STOCK_PROGRAMS
from daemons.install.config import THIS_HOST
from daemons.install.installation import connect
from exact_boinc.store.engines import locate
from exact_core.formats.preamble import ARITHMETIC_VERSION
from tests.support.code_signing import SigningKey

WRAPPERS_WORDS = b"job_desc\0fraction_done_filename\0"
PLAN_CLASS_VARIANTS = "_mt", "_opencl_ati", "_opencl_intel_gpu", "_opencl_nvidia"
WINDOWS_HEADER = b"MZ".ljust(0x3C, b"\0") + b"\x40\0\0\0PE\0\0\x64\x86"
KEY = SigningKey()

_CONFIG = """\
<?xml version="1.0" ?>
<boinc>
    <config>
        <long_name>Zoë's &amp; friends</long_name>
        <!-- The operator's note. -->
        <host>{host}</host>
        <httpd_user>{user}</httpd_user>
        <db_name>{database}</db_name>
        <db_host></db_host>
        <db_user>boincadm</db_user>
        <db_passwd>p@ss:w/rd</db_passwd>
        <uldl_dir_fanout>1024</uldl_dir_fanout>
        <one_result_per_user_per_wu>0</one_result_per_user_per_wu>
        <show_results/>
        <master_url>{url}</master_url>
        <upload_url>{url}file_upload_handler</upload_url>
        <download_url>{url}download</download_url>
        <download_dir>{root}/download</download_dir>
        <upload_dir>{root}/upload</upload_dir>
        <key_dir>{root}/keys</key_dir>
    </config>
    <daemons>
        <daemon>
            <cmd>feeder -d 3 </cmd>
        </daemon>
        <daemon>
            <cmd>transitioner -d 3</cmd>
        </daemon>
        <daemon>
            <cmd>file_deleter -d 3</cmd>
        </daemon>
    </daemons>
</boinc>
"""


def make_project(root, mariadb, monkeypatch, url="file:///nowhere/"):
    """Its private key is offline, and its stock programs do nothing."""
    database = make_url(mariadb.new_database())
    monkeypatch.setenv("MYSQL_UNIX_PORT", str(mariadb.socket))
    engine = create_engine(database)
    tables.metadata.create_all(engine)
    engine.dispose()

    for folder in "bin", "templates", "download", "upload", "keys":
        (root / folder).mkdir(parents=True)
    for name in STOCK_PROGRAMS:
        (root / "bin" / name).write_text("#!/bin/sh\n")
        (root / "bin" / name).chmod(0o755)
    (root / "keys" / "code_sign_public").write_text(KEY.public_text)
    config = _CONFIG.format(
        host=THIS_HOST, user=getpass.getuser(), database=database.database, url=url, root=root
    )
    (root / "config.xml").write_text(config, encoding="utf-8")
    return Project(root)


def signed_copy(bundle_folder, folder):
    shutil.copytree(bundle_folder, folder, dirs_exist_ok=True)
    return sign(folder)


def sign(folder, key=KEY):
    for name in read_bundle(folder).files:
        (folder / f"{name}.sig").write_text(key.sign((folder / name).read_bytes()))
    return folder


def dummy_bundle(folder, runtime=b"runtime", glibc=(2, 36), platform="x86_64-pc-linux-gnu"):
    """A signed bundle that can be installed, but not run."""
    bundle = Bundle(
        arithmetic=ARITHMETIC_VERSION,
        platform=platform,
        plan_class=plan_class(platform.partition("-")[0]),
        glibc=glibc,
        api_version="7.20.5",
        launcher=f"exact_launcher_{content_tag(b'launcher')}",
        runtime=f"exact_runtime_{content_tag(runtime)}.zip",
    )
    folder.mkdir()
    (folder / bundle.launcher).write_bytes(b"launcher")
    (folder / bundle.runtime).write_bytes(runtime)
    write_bundle(folder, bundle)
    return sign(folder)


def dummy_wrapped_bundle(folder, target="linux-x86_64", runtime=b"wrapped runtime"):
    is_linux = target.startswith("linux")
    files = {
        f"exact_launcher_{content_tag(b'handover')}{'' if is_linux else '.exe'}": b"handover",
        f"exact_runtime_{content_tag(runtime)}.zip": runtime,
        f"exact_job_{content_tag(b'<job_desc/>')}.xml": b"<job_desc/>",
    }
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    bundle = Bundle(
        format=2,
        arithmetic=ARITHMETIC_VERSION,
        platform="x86_64-pc-linux-gnu" if is_linux else "windows_x86_64",
        plan_class=wrapped_plan_class(target),
        glibc=(2, 17) if is_linux else None,
        cpu_features=("pni",),
        api_version="7.5.0",
        **dict(zip(("launcher", "runtime", "job_description"), files, strict=True)),
    )
    write_bundle(folder, bundle)
    return sign(folder)


def edit(project, old, new):
    """Changes config.xml as an operator would."""
    text = project.config_file.read_text(encoding="utf-8")
    assert old in text
    project.config_file.write_text(text.replace(old, new), encoding="utf-8")


def sql(project, statement):
    """Runs a statement in BOINC's database, and gives its rows."""
    with connect(locate(project.database_url)) as connection:
        outcome = connection.exec_driver_sql(statement)
        rows = list(map(tuple, outcome)) if outcome.returns_rows else []
        connection.commit()
    return rows
