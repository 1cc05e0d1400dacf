- id: largest
  vars: {task: Give the largest number.}
  pairs: [{input: [4, 1, 7], expected: 7}, {input: [], expected: null}]
- id: mean
  vars: {task: Give the mean.}
  pairs: [{input: [4, 1, 7], expected: 4}, {input: [], expected: null}]
- id: range
  vars: {task: Give the range from least to most.}
  pairs: [{input: [4, 1, 7], expected: 6}, {input: [], expected: null}]
