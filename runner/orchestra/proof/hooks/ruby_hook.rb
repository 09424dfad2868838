# Records the result of each test of RSpec, Minitest and test-unit, in the format of `python_hook.py`.
# RUBYOPT loads it before Bundler, so it requires nothing: that would fix a gem's version too early.
module OrchestraHook
  REPORT = File.join(File.dirname(__FILE__), "reports", "ruby-#{Process.pid}-#{rand(2**32)}")
  STOPPED = "#{REPORT}.stopped.jsonl"
  # Tests may replace File's methods with stubs, or with a file system in memory.
  OPEN, DELETE = File.method(:open), File.method(:delete)

  class << self
    # Only the first run in a process is the check's own. Any other is started by a test.
    def own?(reporter)
      (@reporter ||= reporter).equal?(reporter)
    end

    def start
      ENV["ORCHESTRA_IN_RUBY_TESTS"] = "1"
      append(STOPPED, "")
    end

    def finish
      DELETE.call(STOPPED)
    rescue SystemCallError
      nil
    end

    def record(name, outcome, message = "", backtrace = nil)
      fields = [name, outcome, message, Array(backtrace).first].map { |field| quoted(field) }
      append("#{REPORT}.jsonl", "[#{fields.join(",")}]\n")
    end

    def record_error(name, outcome, error)
      record(name, outcome, "#{error.class}: #{error.message.to_s.scrub.split.join(" ")}", error.backtrace)
    end

    private

    def append(path, text)
      OPEN.call(path, "ab") { |file| file.write(text) }
    end

    def quoted(field)
      text = field.to_s.dup.force_encoding("UTF-8").scrub[0, 2000]
      "\"#{text.gsub(/["\\\x00-\x1f]/) { |character| format("\\u%04x", character.ord) }}\""
    end
  end

  module ForMinitest
    def start
      OrchestraHook.start if OrchestraHook.own?(self)
      super
    end

    def record(result)
      return super unless OrchestraHook.own?(self)

      # A spec's methods are numbered, and a new one renumbers those after it.
      test = result.name.to_s.sub(/\Atest_\d{4}_/, "")
      name = "#{result.respond_to?(:klass) ? result.klass : result.class}::#{test}"
      if result.skipped? || result.passed?
        OrchestraHook.record(name, result.skipped? ? "skipped" : "passed")
      else
        failure = result.failure
        OrchestraHook.record_error(name, "failed", failure.respond_to?(:error) ? failure.error : failure)
      end
      @orchestra_interrupted = true
      super.tap { @orchestra_interrupted = false }
    end

    # Failing fast raises an interrupt from `record`, and `exit` in a test never gets here.
    def report
      OrchestraHook.finish if OrchestraHook.own?(self) && !@orchestra_interrupted
      super
    end
  end

  module ForRSpec
    def start(*)
      OrchestraHook.start if OrchestraHook.own?(self)
      super
    end

    def example_finished(example)
      return super unless OrchestraHook.own?(self)

      # An example without a description is named after its last matcher, which varies with its result.
      is_named = !example.metadata[:description_args].empty?
      title = is_named ? example.full_description : orchestra_numbered(example)
      name = "#{example.metadata[:rerun_file_path].to_s.sub(%r{\A\./}, "")}::#{title}"
      result = example.execution_result
      if result.status == :failed
        OrchestraHook.record_error(name, "failed", result.exception)
      else
        OrchestraHook.record(name, result.status == :passed ? "passed" : "skipped")
      end
      @orchestra_finished = (@orchestra_finished || 0) + 1
      super
    end

    def notify_non_example_exception(error, context)
      file = context.to_s[%r{while loading (?:\./)?(\S+)\.}, 1]
      OrchestraHook.record_error(file, "unloadable", error) if file && OrchestraHook.own?(self)
      super
    end

    def finish
      is_whole = OrchestraHook.own?(self) && (@orchestra_finished || 0) >= RSpec.world.example_count
      OrchestraHook.finish if is_whole
      super
    end

    private

    def orchestra_numbered(example)
      unnamed = example.example_group.examples.select { |other| other.metadata[:description_args].empty? }
      "#{example.example_group.metadata[:full_description]} [#{unnamed.index(example).to_i + 1}]"
    end
  end

  module ForTestUnit
    def run(*)
      return super unless OrchestraHook.own?(self)

      OrchestraHook.start
      faults = []
      add_listener(Test::Unit::TestResult::FAULT) { |fault| faults << fault }
      add_listener(Test::Unit::TestCase::FINISHED_OBJECT) do |test|
        orchestra_record("#{test.class}::#{test.local_name}", faults)
        faults.clear
      end
      super.tap { OrchestraHook.finish }
    end

    private

    def orchestra_record(name, faults)
      if (fault = faults.find { |each| %w[Failure Error].include?(each.label) })
        OrchestraHook.record(name, "failed", fault.message.scrub.split.join(" "), fault.location)
      else
        OrchestraHook.record(name, faults.any? { |each| each.label != "Notification" } ? "skipped" : "passed")
      end
    end
  end

  PATCHES = {
    "Minitest::CompositeReporter" => ForMinitest,
    "RSpec::Core::Reporter" => ForRSpec,
    "Test::Unit::UI::TestRunnerMediator" => ForTestUnit
  }.freeze
  NAME_OF = Module.instance_method(:name)

  unless ENV["ORCHESTRA_IN_RUBY_TESTS"]
    TracePoint.new(:end) do |point|
      patch = PATCHES[NAME_OF.bind(point.self).call]
      point.self.send(:prepend, patch) if patch
    end.enable
  end
end
