// Package retire decides how an agent's Deployment gets from what runs to what
// is planned, so that no agent goes on serving under weaker settings than the
// spec asks for.
//
// [Next] is pure, and remembers nothing: the caller starts each reconciliation from what
// it reads, does the step, notes the outcome in the State, and asks again. So
// the controller may be killed between any two writes.
package retire
