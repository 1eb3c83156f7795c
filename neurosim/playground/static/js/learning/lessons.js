// Ready-made settings. The first is the page's default.
const MOONS = { data: "moons", hidden: "6", transfer: "tanh", rate: "0.1", epochs: "200" };
const GATE = { rule: "perceptron", rate: "0.125", init: "uniform:1", seed: "18", shuffle: "false" };

export const LESSONS = [
  {
    title: "What 8 bits do to learning",
    caption: "Both start from the same weights, but B stalls. Drag its word length until it learns.",
    settings: { ...MOONS, a: "float", b: "fixed:s8/4" },
  },
  {
    title: "Stochastic rounding saves small updates",
    caption: "A rounds every small update to 0. B rounds at random, so its updates are right on average.",
    settings: { ...MOONS, a: "fixed:s8/4", b: "fixed:s8/4,update_rounding=stochastic" },
  },
  {
    title: "A perceptron learns AND, row by row",
    caption: "Step through the rows. The line moves only after a mistake, and the last step shows why.",
    settings: { ...GATE, data: "and", a: "float", b: "mark1", speed: "2 steps/s" },
  },
  {
    title: "No line separates XOR",
    caption: "The perceptron never settles. Pause it, and read the finding.",
    settings: { ...GATE, data: "xor", epochs: "100", a: "float", b: "fixed:s8/4", speed: "20 steps/s" },
  },
  {
    title: "A hidden layer solves XOR",
    caption: "Each hidden neuron draws one line, and the output neuron combines them.",
    settings: { data: "xor", hidden: "3", transfer: "tanh", rate: "0.5", epochs: "300", a: "float", b: "mark1" },
  },
  {
    title: "Worn potentiometers",
    caption: "B's motors differ in speed, have backlash, and some are stuck. The others compensate.",
    settings: { ...MOONS, a: "mark1", b: "mark1:preset=worn,stuck=0.15" },
  },
  {
    title: "Two hidden layers untangle spirals",
    caption: "The second layer builds curves from the first layer's lines.",
    settings: {
      data: "points:spirals", hidden: "10,8", transfer: "tanh", rate: "0.1", epochs: "400",
      a: "float", b: "fixed:s10/6",
    },
  },
  {
    title: "Fit a curve",
    caption: "With few bits, the output is a staircase.",
    settings: {
      data: "points:wave", hidden: "6", transfer: "tanh", rate: "0.05", batch: "4", epochs: "400",
      a: "float", b: "fixed:s9/5,update_rounding=stochastic",
    },
  },
  {
    title: "Handwritten digits",
    caption: "Each tile holds one neuron's 64 weights, which become a template of its digit.",
    settings: { data: "digits", hidden: "0", epochs: "30", a: "float", b: "fixed:s10/6", speed: "5 epochs/s" },
  },
  {
    title: "A Kohonen map unfolds",
    caption: "There are no labels. Neighbouring neurons move together towards each row.",
    settings: { data: "points:rings", rule: "kohonen", grid: "7x7", epochs: "40", a: "float", b: "fixed:s8/4", speed: "5 epochs/s" },
  },
];
