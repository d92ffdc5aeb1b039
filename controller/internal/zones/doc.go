// Package zones finds the names of ingresses that no gateway would answer, for render and the doctor.
package zones
