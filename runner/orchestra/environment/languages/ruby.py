"""Ruby projects, tested with RSpec, Minitest or test-unit."""

import re

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain, formats, pinned_version
from orchestra.environment.project import Project

_USUAL = "3.4"
_TEST_FILES = r"test/(.*/)?((test|spec)_[^/]*|[^/]*_(test|spec))\.rb"
_TEST_TASK = re.compile(
    r"""TestTask\.(?:new|create)(?!\W+(?!test["' )])[\w:]+["')])|\btask\W+test\b(?!:\w)"""
)
_LOAD_ALL = (
    """ruby -Ilib -Itest -e 'Dir["./test/**/{test_*,*_test,spec_*,*_spec}.rb"].each { |f| require f }'"""
)


def detect_ruby(project: Project) -> Toolchain | None:
    gemspecs = project.matching(r"[^/]+\.gemspec")
    manifests = [*project.present("Gemfile", "gems.rb"), *gemspecs]
    if not manifests:
        return None
    uses_bundler = manifests[0] not in gemspecs
    launcher = "bundle exec " if uses_bundler else ""
    checks = _checks(project, launcher)
    # Many projects in other languages have a Gemfile for their website or their releases.
    if not (checks or gemspecs):
        return None
    declared = "\n".join(map(project.text, manifests))
    version, image_reason = _version(project, manifests[0])
    by_hand = "gem build -o /tmp/project.gem && gem install --development /tmp/project.gem"
    return Toolchain(
        setup=("bundle install" if uses_bundler else by_hand,),
        setup_reason=manifests[0],
        checks=tuple(checks),
        checks_reason=", ".join(checks.values()) or "no Ruby tests were found",
        dependency_files=(*manifests, *project.present("Gemfile.lock", "gems.locked", ".ruby-version")),
        image=f"ruby:{version}",
        image_reason=image_reason,
        program="bundle",
        linters=_linters(project, declared, launcher),
    )


def _checks(project: Project, launcher: str) -> dict[str, str]:
    """Return each test command, with the reason for it."""
    checks = {}
    has_specs = bool(project.matching(r"spec/.*_spec\.rb"))
    rakefile = project.text("Rakefile")
    if has_specs and "TestTask" in rakefile and ".rspec" not in project.paths:
        checks[f"{launcher}rake test"] = "the Rakefile"
    elif has_specs:
        checks[f"{launcher}rspec"] = "spec/"
    if project.matching(_TEST_FILES):
        if len(project.present("bin/rails", "config/application.rb")) == 2:
            checks["bin/rails test"] = "bin/rails"
        elif _TEST_TASK.search(rakefile):
            checks[f"{launcher}rake test"] = "the Rakefile"
        else:
            checks[launcher + _LOAD_ALL] = "test/"
    return checks


def _version(project: Project, manifest: str) -> tuple[str, str]:
    # Bundler refuses any other version than the one that the Gemfile names.
    if exact := re.search(
        r"""^ruby[ (]+["'](?:~> *)?(\d\.\d(?:\.\d{1,2})?)["']""", project.text(manifest), re.M
    ):
        is_range = "~>" in exact[0]
        return exact[1][:3] if is_range else exact[1], f"{manifest} asks for Ruby {exact[1]}"
    pin = pinned_version(project, ".ruby-version", "ruby", parts=3)
    if pin and not re.match(r"jruby|truffle", project.text(".ruby-version")):
        return pin[0], f"{pin[1]} asks for Ruby {pin[0]}"
    return _USUAL, manifest


def _linters(project: Project, declared: str, launcher: str) -> tuple[Linter, ...]:
    if re.search(r"""["']standard(rb)?["']""", declared):
        return (Linter(f"{launcher}standardrb", formats=formats(f"{launcher}standardrb --fix", "rb")),)
    if ".rubocop.yml" in project.paths and "rubocop" in declared:
        layout = formats(f"{launcher}rubocop --fix-layout --force-exclusion", "rb")
        return (Linter(f"{launcher}rubocop", formats=layout),)
    return ()


LANGUAGE = Language(
    name="Ruby",
    detect=detect_ruby,
    sources=r".*\.rb",
    manifests=r"Gemfile|gems\.rb|.+\.gemspec",
    index="rubygems",
    index_hosts=("rubygems.org", "index.rubygems.org"),
    # Many gems compile an extension.
    system_packages={
        "bundle": {
            "apt-get": "ruby ruby-dev ruby-bundler rake gcc g++ make libc6-dev libyaml-dev",
            "apk": "ruby ruby-dev ruby-bundler ruby-rake build-base yaml-dev",
            "*": "ruby ruby-devel rubygem-bundler rubygem-rake gcc make",
        }
    },
    # The path keeps the gems that an image has installed. Its last colon stands for the system's own.
    variables={"GEM_HOME": "~/.local", "GEM_PATH": "/usr/local/bundle:"},
)
