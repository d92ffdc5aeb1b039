package headscale

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"unicode"
)

func FuzzAFailureIsOneShortLineWithoutAKey(f *testing.F) {
	const key = "0123456789abcdef.secret"
	f.Add(500, `{"code":2,"message":"acl policy not found"}`)
	f.Add(422, `{"status":422,"title":"t","errors":[{"message":"hskey-auth-abc\n`+key+`"}]}`)
	f.Add(302, "<html>")
	client := new(Client).WithKey(key)
	f.Fuzz(func(t *testing.T, status int, body string) {
		message := client.refused(request{}, &http.Response{StatusCode: status}, []byte(body)).Message
		if len([]rune(message)) > 1025 || strings.ContainsFunc(message, unicode.IsControl) ||
			strings.Contains(message, key) || anyKey.MatchString(message) {
			t.Fatalf("the message is %q", message)
		}
	})
}

func FuzzCensusCountsAllEntriesOfAList(f *testing.F) {
	f.Add(`[{"a":"\\"}, {"b":"\",{"} ,{}]`)
	f.Fuzz(func(t *testing.T, text string) {
		var list []*struct{}
		if json.Unmarshal([]byte(text), &list) != nil {
			return
		}
		objects := 0
		for _, entry := range list {
			if entry != nil {
				objects++
			}
		}
		if entries, values := census([]byte(text)); entries < objects || values < len(list)-1 {
			t.Fatalf("counted %d entries and %d values", entries, values)
		}
	})
}
