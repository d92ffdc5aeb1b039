package inventory

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

func writeJSON(w io.Writer, r report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func writeText(w io.Writer, r report) error {
	if len(r.Objects) == 0 {
		_, err := fmt.Fprintf(w, "No object is in %s: there is nothing to hand over.\n", v1alpha1.LegacyGroup)
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "KIND\tNAMESPACE\tNAME\tTWIN\tOWNS")
	migrated := 0
	for _, o := range r.Objects {
		name := o.Name
		if o.Deleting {
			name += " (deleting)"
		}
		answer := "no"
		if o.Migrated {
			answer = "yes"
			migrated++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", o.Kind, cmp.Or(o.Namespace, "-"), name, answer, ownedText(o))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%d in %s, %d with a twin in %s.\n",
		len(r.Objects), v1alpha1.LegacyGroup, migrated, v1alpha1.Group)
	return err
}

// ownedText is the last cell of a row, continued on a row of its own for each further object.
func ownedText(o legacyObject) string {
	var rows []string
	for _, owned := range o.Owns {
		name := owned.Name
		if owned.Namespace != "" {
			name = owned.Namespace + "/" + name
		}
		// The name of a Role may be nearly any text.
		if quoted := fmt.Sprintf("%q", name); quoted != `"`+name+`"` {
			name = quoted
		}
		rows = append(rows, owned.Kind+" "+name)
	}
	return cmp.Or(strings.Join(rows, "\n\t\t\t\t"), "-")
}
