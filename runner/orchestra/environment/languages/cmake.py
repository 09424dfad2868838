"""C and C++ projects that CMake builds and CTest tests."""

import re

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain, formats
from orchestra.environment.project import Project

_MANIFEST = "CMakeLists.txt"
_HAS_TESTS = re.compile(r"^[ \t]*(?:enable_testing *\(|include *\( *CTest\b)", re.I | re.M)
_BUILDS_EXTENSION = re.compile(r"SKBUILD|(?:pybind11|nanobind)_add_module|Python3?_add_library|CMAKE_JS_")
_OPTION = re.compile(r'^[ \t]*(?i:option) *\(\s*(\w+)\s+"[^"]*"\s*([^\s)]*)', re.M)
_TEST_OPTION = re.compile(r"(?:[a-z\d]+_){0,2}(?:(?:build|enable|with)_?)?(?:unit_?)?test(?:s|ing)?", re.I)
_OTHER_TESTS = re.compile(
    r"fuzz|perf|bench|integration|cuda|gpu|disable|skip|(?:^|_)no_|long|slow|install", re.I
)
_PACKAGES = {
    "Boost": "libboost-all-dev",
    "CURL": "libcurl4-openssl-dev",
    "Eigen3": "libeigen3-dev",
    "GTest": "libgmock-dev",
    "OpenSSL": "libssl-dev",
    "ZLIB": "zlib1g-dev",
    "fmt": "libfmt-dev",
    "nlohmann_json": "nlohmann-json3-dev",
}
_MAX_LISTS = 20


def detect_cmake(project: Project) -> Toolchain | None:
    root = project.text(_MANIFEST)
    if not re.search(r"^[ \t]*project *\(", root, re.I | re.M) or "Package.swift" in project.paths:
        return None
    lists = project.matching(r"(.*/)?CMakeLists\.txt")
    nearest = [path for path in lists if path.count("/") <= 1][:_MAX_LISTS]
    text = "\n".join([root, *(project.text(path) for path in nearest if path != _MANIFEST)])
    has_tests = bool(_HAS_TESTS.search(text))
    is_part = _BUILDS_EXTENSION.search(text) or project.present("pyproject.toml", "setup.py", "Cargo.toml")
    if is_part and not (has_tests and project.matching(r"(?i).*test.*\.(c|cc|cpp|cxx)")):
        return None
    folder = "cmake-build" if project.matching(r"(?i)build(/.*)?") else "build"
    switches = "".join(
        f" -D{name}=ON"
        for name, default in dict(_OPTION.findall(root)).items()
        if _TEST_OPTION.fullmatch(name) and not _OTHER_TESTS.search(name) and default.upper() != "ON"
    )
    # CTest finds tests only from the folder that enables them.
    enabling = next((path for path in nearest if _HAS_TESTS.search(project.text(path))), _MANIFEST)
    below = enabling.removesuffix(_MANIFEST).rstrip("/")
    tests = f"{folder}/{below}" if re.fullmatch(r"[\w.-]+", below) and not _HAS_TESTS.search(root) else folder
    required = re.findall(r"^[ \t]*find_package *\( *(\w+)[^)\n]*\bREQUIRED", text, re.M)
    formatter = Linter("", ("pip install clang-format",), formats("clang-format -i", "c cc cpp cxx h hpp"))
    return Toolchain(
        setup=(f"cmake -S . -B {folder}{switches}",),
        setup_reason=_MANIFEST,
        checks=(f"cmake --build {folder} --parallel 4 && ctest --test-dir {tests}",) if has_tests else (),
        checks_reason=_MANIFEST if has_tests else f"{_MANIFEST} enables no tests",
        dependency_files=(*lists, *project.matching(r".*\.cmake")),
        program="cmake",
        linters=(formatter,) if ".clang-format" in project.paths else (),
        packages=tuple(sorted({_PACKAGES[name] for name in required if name in _PACKAGES})),
    )


LANGUAGE = Language(
    name="CMake",
    detect=detect_cmake,
    sources=r".*\.(c|cc|cpp|cxx)",
    manifests=r"CMakeLists\.txt",
    index="cmake",
    system_packages={
        "cmake": {
            "apt-get": "cmake make g++ pkg-config",
            "apk": "cmake build-base",
            "*": "cmake make gcc-c++",
        }
    },
    variables={"CTEST_OUTPUT_ON_FAILURE": "1"},
)
