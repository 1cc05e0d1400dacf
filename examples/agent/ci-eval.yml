version: 1
budget: {usd: 5.00, minutes: 30}

agents:
  porter:
    # It calls no model, so this runs with no key. For a real agent, see the README.
    command: python3 agent.py
    instructions: [AGENTS.md]
    limits: {minutes: 1}

suites:
  porting:
    kind: agent
    agent: porter
    tasks: tasks/*
    gate: {rule: strict}  # three tasks can prove no drop, and this agent leaves nothing to chance
