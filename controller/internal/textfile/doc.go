// Package textfile reads text as people save it: UTF-8, or UTF-16 with a byte order mark. In a file,
// anything else is an error that names the line.
package textfile
