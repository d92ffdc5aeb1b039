package envelope

// Latest is the newest envelope version that this build reads.
const Latest = 7
