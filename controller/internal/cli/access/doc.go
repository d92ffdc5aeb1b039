// Package access has the commands that give access to a host, end it, and tell who has it.
//
// They talk only to the API server, and read no Secret. Package inquiry works out the answers.
package access
