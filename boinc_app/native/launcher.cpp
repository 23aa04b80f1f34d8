// The task's main program. It unpacks the frozen Python app into the slot, once, and becomes it.
//
// So nothing is written outside the slot, and there is no second process that a kill could orphan.

#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <string>
#include <unistd.h>

#include "app_ipc.h"
#include "boinc_zip.h"
#include "parse.h"

namespace fs = std::filesystem;

static void flush_to_disk(const fs::path& path) {
    const int file = open(path.c_str(), O_RDONLY);
    fsync(file);
    close(file);
}

// What boinc_temporary_exit does, which only the shared library has.
[[noreturn]] static void postpone(int seconds, const char* reason) {
    std::ofstream(TEMPORARY_EXIT_FILE) << seconds << '\n' << reason << '\n';
    std::exit(EXIT_SUCCESS);
}

// What boinc_resolve_filename does, which from BOINC 8.2.5 on only the shared library has.
static fs::path resolved(const fs::path& open_name) {
    if (fs::is_symlink(open_name)) return fs::read_symlink(open_name);
    std::string line, target;
    std::getline(std::ifstream(open_name), line);
    return parse_str(line.c_str(), "<soft_link>", target) ? fs::path(target) : open_name;
}

static bool is_gpu_task() {
    std::ifstream told(INIT_DATA_FILE);
    int index = -1;
    for (std::string line; std::getline(told, line);) {
        parse_int(line.c_str(), "<gpu_opencl_dev_index>", index);
    }
    return index >= 0;
}

// The folder gets its name only when it is whole, so a power cut cannot leave half a runtime.
static void unpack(const fs::path& archive, const fs::path& folder) {
    const fs::path partial = "unpacking";
    fs::remove_all(partial);
    const auto unpacked_at_most = 4 * fs::file_size(archive);
    if (fs::space(".").available < unpacked_at_most) postpone(600, "Waiting for free disk space");
    fs::create_directory(partial);
    if (boinc_zip(UNZIP_IT, archive.c_str(), partial.c_str()) != 0) {
        throw std::runtime_error("cannot unpack " + archive.string());
    }
    fs::permissions(partial / "exact_app", fs::perms::owner_exec, fs::perm_options::add);
    // A GPU's driver may need a newer one, and a host that has a driver has that too.
    if (is_gpu_task()) fs::remove(partial / "_internal" / "libstdc++.so.6");
    for (const auto& entry : fs::recursive_directory_iterator(partial)) flush_to_disk(entry);
    fs::rename(partial, folder);
}

int main(int, char** arguments) try {
    const fs::path archive = resolved("runtime.zip");
    // The archive is named by its content, so another version's leftovers are never taken for it.
    const fs::path folder = fs::absolute(archive.stem());
    if (!fs::exists(folder)) unpack(archive, folder);

    // The bundled libraries come first, even for the program that loads Python.
    setenv("LD_LIBRARY_PATH", (folder.filename() / "_internal").c_str(), 1);
    std::string program = folder / "exact_app";
    arguments[0] = program.data();
    execv(program.c_str(), arguments);
    std::perror("cannot start the app");
    return EXIT_FAILURE;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
}
