name: Research
role: Answers a question from the repository's documents, and improves the answer until it scores 0.7
type: sequential
state:
  evaluation: There is none yet.
agents:
  - id: searcher
    role: Finds the passages that bear on the question
    tools: [search_documents, list_categories, workspace_file_router]
    output_key: sources
    instruction: |
      Gather evidence for the question; do not answer it. Search for each of its parts in more than one wording,
      and read around each hit. Return the passages that matter, quoted exactly, each with its path. Include
      those that disagree with each other, and name the parts of the question on which you found nothing.
  - id: refine
    type: loop
    judge: evaluator
    threshold: 0.7
    max_iterations: 3
    agents:
      - id: answerer
        role: Answers from the sources
        tools: [search_documents, workspace_file_router]
        output_key: answer
        instruction: |
          Answer the question from the sources alone. Put the answer first, and the path of its source after each
          claim. Where the sources are silent or disagree, say so rather than fill the gap. If an earlier answer
          was evaluated, mend each fault that was named, searching further where you must. Give the whole answer
          again, with no word on what changed.

          Sources:
          {sources}

          Evaluation of the earlier answer:
          {evaluation}
      - id: evaluator
        role: Scores the answer
        tools: [workspace_file_router]
        output_key: evaluation
        instruction: |
          Judge the answer, opening the files that it cites. Rate three things from 0 to 1:
          - faithfulness: the share of its claims that the cited text supports;
          - relevancy: how much of it is about the question that was asked;
          - completeness: how much of the question it answers, as far as the sources allow.

          The score is the lowest of the three, so that fluency cannot make up for invention. Give all three in
          your feedback, with each unsupported claim and each thing left out.

          Answer:
          {answer}

          Sources:
          {sources}
