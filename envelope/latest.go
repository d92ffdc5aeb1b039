package envelope

// Latest is the newest envelope version that this build reads. It has a file to
// itself, which the cluster tests replace to build an agent that reads less.
const Latest = 8
