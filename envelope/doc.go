// Package envelope is the contract between the controller and the agent: what
// an agent is told (Envelope) and what it reports (Status).
//
// An envelope is taken whole or not at all. [Decode] refuses a newer version,
// an unknown or repeated field, and a field that is newer than the declared
// version, and names the field. [Encode] writes the lowest version that can
// say everything, so that an older agent keeps working until a newer feature
// is used. A released version never changes.
//
// An envelope holds paths to secrets, never secrets.
package envelope
