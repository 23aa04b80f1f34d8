"""Just enough of a project's web server, scheduler and upload handler for one real client.

It hands out the app version and the templates that `exact project install` put in the project.
"""

import hashlib
import re
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from lxml import etree

from daemons.boinc.project import Project
from daemons.boinc.suite import CNN_APP
from daemons.install.installation import connect
from daemons.install.versions import live_versions
from exact_boinc.store.engines import locate


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/":
            self._reply(f"<scheduler>{self.server.url}scheduler</scheduler>")
        else:
            self.server.downloads.append(self.path.rpartition("/")[2])
            super().do_GET()

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        if (self.server.root / "closed").exists():
            self._reply("<scheduler_reply><message>can't open log</message><project_is_down/>")
        elif self.path == "/scheduler":
            self._reply(self.server.schedule(request))
        else:
            self._reply(self.server.take_upload(request))

    def _reply(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """Serves the project in `root` on loopback. A file `closed` there makes it refuse requests."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=root))
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.downloads = []
        self.uploads = {}
        self.reports = {}
        self._unsent = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add_task(
        self, name, inputs, resources, app=CNN_APP.name, template=None, cpus=1, coprocessor=None
    ):
        """`inputs` are contents in the template's order. The result and its file are `name` too."""
        project = Project(self.root)
        with connect(locate(project.database_url)) as connection:
            (version,) = (
                row
                for row in live_versions(connection)
                if row.app == app and row.plan_class.endswith("_mt") == (cpus > 1)
                if "opencl" not in row.plan_class
            )
        identity = (
            f"<platform>{version.platform}</platform>\n"
            f"<plan_class>{version.plan_class}</plan_class>\n"
        )
        # The client takes no class with "opencl" in its name for a device that it has not found.
        usage = f"<avg_ncpus>{cpus}</avg_ncpus>\n"
        if coprocessor:
            usage += f"<coproc>\n<type>{coprocessor}</type>\n<count>1</count>\n</coproc>\n"
        result = (
            f"<result>\n<name>{name}</name>\n<wu_name>{name}</wu_name>\n{identity}"
            f"<version_num>{version.version_num}</version_num>\n"
            f"<report_deadline>{time.time() + 86400}</report_deadline>"
        )
        output = (project.templates / f"{app}_out").read_text()
        output = re.sub("</?output_template>", "", output).replace("<OUTFILE_0/>", name)
        template_file = project.templates / (template or f"{app}_in")
        self._unsent.append(
            f"<app>\n<name>{app}</name>\n<fraction_done_exact/>\n</app>\n"
            + version.xml_doc.decode().replace("</app_version>", f"{identity}{usage}</app_version>")
            + self._workunit(template_file, app, name, inputs, resources)
            + output.replace("<UPLOAD_URL/>", project.setting("upload_url")).replace(
                "<result>", result
            )
        )

    def _workunit(self, template_file, app, name, inputs, resources):
        template = etree.parse(template_file).getroot()
        workunit = template.find("workunit")
        for content, info, reference in zip(
            inputs, template.findall("file_info"), workunit.findall("file_ref"), strict=True
        ):
            md5 = hashlib.md5(content).hexdigest()
            (self.root / "download" / md5).write_bytes(content)
            url = f"{self.url}download/{md5}"
            _add(info, name=md5, url=url, md5_cksum=md5, nbytes=len(content))
            _add(reference, file_name=md5)
        bounds = {f"rsc_{key}": value for key, value in resources._asdict().items()}
        _add(workunit, name=name, app_name=app, **bounds)
        etree.indent(template)
        return "".join(etree.tostring(part, encoding="unicode") for part in template)

    def schedule(self, request):
        reply = ["<project_name>Stand-in</project_name>\n<hostid>1</hostid>\n"]
        if b"<code_sign_key>" not in request:
            key = (self.root / "keys" / "code_sign_public").read_text()
            reply.append(f"<code_sign_key>\n{key}</code_sign_key>\n")
        for report in re.findall("<result>.*?</result>", request.decode(), re.DOTALL):
            name = re.search("<name>(.*?)</name>", report)[1]
            self.reports[name] = report
            reply.append(f"<result_ack>\n<name>{name}</name>\n</result_ack>\n")
        if self._unsent:
            reply.append(self._unsent.pop(0))
        return f"<scheduler_reply>\n{''.join(reply)}</scheduler_reply>\n"

    def take_upload(self, request):
        header, is_upload, content = request.partition(b"<data>\n")
        if is_upload:
            self.uploads[re.search(rb"<name>(.*?)</name>", header)[1].decode()] = content
        size = "" if is_upload else "<file_size>0</file_size>\n"
        return f"<data_server_reply>\n<status>0</status>\n{size}</data_server_reply>\n"


def _add(parent, **values):
    for tag, value in values.items():
        etree.SubElement(parent, tag).text = str(value)
