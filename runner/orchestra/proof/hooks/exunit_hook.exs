# An ExUnit formatter that records the result of each test, in the format of `python_hook.py`.
defmodule OrchestraFormatter do
  use GenServer

  @folder Path.join(__DIR__, "reports")

  def init(_options) do
    name = "exunit-#{System.pid()}-#{System.unique_integer([:positive])}"
    {:ok, %{report: Path.join(@folder, name)}}
  end

  def handle_cast({:suite_started, _}, state) do
    File.touch!(state.report <> ".stopped.jsonl")
    {:noreply, state}
  end

  def handle_cast(:max_failures_reached, state), do: {:noreply, Map.put(state, :stopped, true)}

  def handle_cast({:test_finished, test}, state) do
    # A doctest is numbered, and a new one renumbers those after it.
    title = String.replace(to_string(test.name), ~r/^(doctest .*) \(\d+\)$/, "\\1")
    {outcome, message} = outcome(test.state)
    line = Enum.map_join(["#{inspect(test.module)}::#{title}", outcome, message, ""], ",", &quoted/1)
    File.write!(state.report <> ".jsonl", "[#{line}]\n", [:append])
    {:noreply, state}
  end

  def handle_cast(event, state) when elem(event, 0) == :suite_finished do
    unless state[:stopped], do: File.rm(state.report <> ".stopped.jsonl")
    {:noreply, state}
  end

  def handle_cast(_event, state), do: {:noreply, state}

  defp outcome(nil), do: {"passed", ""}
  defp outcome({:failed, [{kind, reason, _} | _]}), do: {"failed", Exception.format_banner(kind, reason)}
  defp outcome({:invalid, %{state: {:failed, _} = failure}}), do: outcome(failure)
  defp outcome({kind, _}) when kind in [:skipped, :excluded], do: {"skipped", ""}
  defp outcome(_), do: {"failed", ""}

  defp quoted(text) do
    readable = text |> String.codepoints() |> Enum.take(2000) |> Enum.filter(&String.valid?/1) |> Enum.join()
    one_line = readable |> String.replace_prefix("** ", "") |> String.replace(~r/[\x00-\x20]+/, " ")
    ~s(") <> String.replace(one_line, ["\\", ~s(")], &("\\" <> &1)) <> ~s(")
  end
end
