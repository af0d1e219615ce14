// NVRTC, as a call of g++. If `EMULATOR_SOURCES` names a folder, each source is left there for the real one.
//
// A copy of the library in a file named `libnvrtc.so.12` acts as release 12. Under other names, it is the release
// that `EMULATOR_NVRTC` gives.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "emulator.h"

namespace {

enum { SUCCESS = 0, INVALID_OPTION = 5, COMPILATION = 6 };

struct Program {
    std::string source, log, image;
    bool is_ptx = false;
};

int release() {
    Dl_info library;
    REQUIRE(dladdr((void*)release, &library));
    const char* const suffix = strstr(library.dli_fname, ".so.");
    return suffix ? atoi(suffix + 4) : setting("EMULATOR_NVRTC", 13);
}

std::vector<int> architectures() {
    if (release() < 13) return {50, 52, 60, 61, 70, 75, 80, 86, 89, 90};
    return {75, 80, 86, 89, 90, 100, 120};
}

std::string contents(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
}

}  // namespace

extern "C" {

// No real release has this version, so the two never share a cache entry.
int nvrtcVersion(int* major, int* minor) { return *major = release(), *minor = 99, SUCCESS; }

int nvrtcGetNumSupportedArchs(int* count) { return *count = architectures().size(), SUCCESS; }

int nvrtcGetSupportedArchs(int* found) {
    for (int architecture : architectures()) *found++ = architecture;
    return SUCCESS;
}

const char* nvrtcGetErrorString(int status) { return status == COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INVALID_OPTION"; }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int headers, const char**, const char**) {
    REQUIRE(headers == 0);
    return *program = new Program{source, "", ""}, SUCCESS;
}

int nvrtcCompileProgram(Program* program, int count, const char** options) {
    const std::string target = strchr(options[0], '=') + 1;
    const std::vector<int> known = architectures();
    if (!std::count(known.begin(), known.end(), std::stoi(target.substr(target.find('_') + 1)))) return INVALID_OPTION;
    program->is_ptx = target.rfind("compute_", 0) == 0;
    log_event("compile");
    log_event("NVRTC " + std::to_string(release()) + " for " + target);
    if (const char* folder = getenv("EMULATOR_SOURCES")) {
        const std::string path = std::string(folder) + "/" + std::to_string(std::hash<std::string>()(program->source)) + ".cu";
        // Two forms of one source are compiled at once.
        const std::string draft = path + std::to_string(gettid());
        std::ofstream file(draft);
        file << "//";
        for (int n = 0; n < count; n++) file << " " << options[n];
        file << "\n" << program->source << std::flush;
        REQUIRE(rename(draft.c_str(), path.c_str()) == 0);
    }
    std::string stem = std::string(P_tmpdir) + "/source-XXXXXX";
    REQUIRE(close(mkstemp(stem.data())) == 0);
    std::ofstream(stem) << program->source << "\nEXPORT_KERNEL\n";
    const bool is_faulty = target == "sm_90a" && setting("EMULATOR_FAULTY_WGMMA", 0);
    // A misaligned access traps, as it would on a GPU.
    const std::string command =
        "g++ -x c++ -std=c++17 -Og -w -pipe -shared -fPIC -nostdlib -s -march=native -fvisibility-inlines-hidden "
        "-fno-gnu-unique -fno-exceptions -fno-asynchronous-unwind-tables -fno-strict-aliasing -ffp-contract=off "
        "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -include '" INTRINSICS "' " +
        std::string(is_faulty ? "-DFAULTY " : "") +
        stem + " -o " + stem + ".so -lgcc 2> " + stem + ".log";
    const bool is_built = system(command.c_str()) == 0;
    const std::string library = contents(stem + ".so");
    const uint64_t len = library.size();
    program->image = std::string((const char*)&len, sizeof len) + library;
    program->log = contents(stem + ".log");
    for (const char* ending : {"", ".so", ".log"}) unlink((stem + ending).c_str());
    return is_built ? SUCCESS : COMPILATION;
}

int nvrtcGetProgramLogSize(Program* program, size_t* len) { return *len = program->log.size() + 1, SUCCESS; }
int nvrtcGetProgramLog(Program* program, char* log) { return log[program->log.copy(log, -1)] = 0, SUCCESS; }
int nvrtcGetCUBINSize(Program* program, size_t* len) { return REQUIRE(!program->is_ptx), *len = program->image.size(), SUCCESS; }
int nvrtcGetCUBIN(Program* program, char* image) { return program->image.copy(image, -1), SUCCESS; }
int nvrtcGetPTXSize(Program* program, size_t* len) { return REQUIRE(program->is_ptx), *len = program->image.size(), SUCCESS; }
int nvrtcGetPTX(Program* program, char* image) { return program->image.copy(image, -1), SUCCESS; }
int nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }
}
