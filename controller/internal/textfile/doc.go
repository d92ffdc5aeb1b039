// Package textfile reads a file as people save it: UTF-8, or UTF-16 with a byte order mark. Anything
// else is an error that names the line.
package textfile
