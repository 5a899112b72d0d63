package model

import "testing"

func TestSentenceLeavesNamesAsTheyAre(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "",
		"the sync failed":              "The sync failed.",
		"auto-sync is held.":           "Auto-sync is held.",
		"http://host/x.git is down":    "http://host/x.git is down.",
		"apps/shop: no such directory": "apps/shop: no such directory.",
		"values.yaml is not valid":     "values.yaml is not valid.",
		"shop-eu is being deleted":     "shop-eu is being deleted.",
	} {
		if got := Sentence(text); got != want {
			t.Errorf("Sentence(%q) = %q, want %q", text, got, want)
		}
	}
}
