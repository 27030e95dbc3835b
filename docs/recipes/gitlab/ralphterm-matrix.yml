# Spreads the plans of the folder that PLANS names over runners, a branch each.
ralphterm-list:
  image: python:3.13-slim
  rules:
    - if: $PLANS
  script:
    # GitLab's own matrix is fixed, so this writes a pipeline. JSON is YAML too.
    - |
      python3 - "$PLANS" > ralphterm-plans.yml <<'END'
      import json, pathlib, sys
      plans = sorted(map(str, pathlib.Path(sys.argv[1]).glob("*.md"))) or sys.exit("There is no plan.")
      trigger = {"include": ".ci/ralphterm-plan.yml", "strategy": "depend"}
      print(json.dumps({plan: {"variables": {"PLAN": plan}, "trigger": trigger} for plan in plans}))
      END
  artifacts:
    paths: [ralphterm-plans.yml]

ralphterm-plans:
  needs: [ralphterm-list]
  rules:
    - if: $PLANS
  trigger:
    strategy: depend
    include:
      - artifact: ralphterm-plans.yml
        job: ralphterm-list
