// Package layout holds, in its tests, the directions in which the module's folders may import each
// other, and what each binary must not link.
package layout
