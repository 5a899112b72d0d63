package api

import "testing"

func TestRedact(t *testing.T) {
	for address, want := range map[string]string{
		"https://user:secret@git.example/shop.git": "https://git.example/shop.git",
		"https://git.example/shop.git?token=x":     "https://git.example/shop.git",
		"ssh://git@git.example/shop.git":           "ssh://git@git.example/shop.git",
		"git@git.example:shop.git":                 "git@git.example:shop.git",
	} {
		if got := Redact(address); got != want {
			t.Errorf("%s is shown as %s, want %s", address, got, want)
		}
	}
}
