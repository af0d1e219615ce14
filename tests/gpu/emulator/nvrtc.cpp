// NVRTC, as a call of g++. If `EMULATOR_SOURCES` names a folder, each source is left there for the real one.
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "emulator.h"

namespace {

enum { SUCCESS = 0, COMPILATION = 6 };

struct Program {
    std::string source, log, image;
};

std::string contents(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
}

}  // namespace

extern "C" {

// No real release has this version, so the two never share a cache entry.
int nvrtcVersion(int* major, int* minor) { return *major = 0, *minor = REVISION, SUCCESS; }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int headers, const char**, const char**) {
    REQUIRE(headers == 0);
    return *program = new Program{source, "", ""}, SUCCESS;
}

int nvrtcCompileProgram(Program* program, int count, const char** options) {
    log_event("compile");
    if (const char* folder = getenv("EMULATOR_SOURCES")) {
        std::ofstream file(std::string(folder) + "/" + std::to_string(std::hash<std::string>()(program->source)) + ".cu");
        file << "//";
        for (int n = 0; n < count; n++) file << " " << options[n];
        file << "\n" << program->source;
    }
    std::string stem = std::string(P_tmpdir) + "/source-XXXXXX";
    REQUIRE(close(mkstemp(stem.data())) == 0);
    std::ofstream(stem) << program->source << "\nEXPORT_KERNEL\n";
    // A misaligned access traps, as it would on a GPU.
    const std::string command =
        "g++ -x c++ -std=c++17 -Og -w -pipe -shared -fPIC -nostdlib -s -march=native -fvisibility-inlines-hidden "
        "-fno-gnu-unique -fno-exceptions -fno-asynchronous-unwind-tables -fno-strict-aliasing -ffp-contract=off "
        "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -include '" INTRINSICS "' " +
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
int nvrtcGetCUBINSize(Program* program, size_t* len) { return *len = program->image.size(), SUCCESS; }
int nvrtcGetCUBIN(Program* program, char* image) { return program->image.copy(image, -1), SUCCESS; }
int nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }
}
