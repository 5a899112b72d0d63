package api

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

// secretURLs hold the word SECRET in each place where people put credentials.
func secretURLs() (urls []string) {
	for _, scheme := range []string{"https://", "HTTP://", "oci://", "htps://", "https:/", "htps:/", "https//", "https:", "https;//", "git+https://", "git::https://", "//", ""} {
		for _, host := range []string{"git.example", "git.example:8443", "10.0.0.1:3000"} {
			for _, user := range []string{"ada:SECRET", "SECRET", ":SECRET", "ada:SECRET/SECRET", "ada:SECRET?SECRET", "ada:SECRET#SECRET", "ada:SECRET@SECRET", "ada:1/SECRET", "ada@corp.example:SECRET", "ada:S@ECRET/SECRET"} {
				urls = append(urls, scheme+user+"@"+host+"/shop.git")
			}
			for _, query := range []string{"?token=SECRET", "?ref=main&private_token=SECRET", "#access_token=SECRET", "&token=SECRET"} {
				urls = append(urls, scheme+host+"/shop.git"+query)
			}
		}
	}
	return append(urls, "ssh://git:SECRET@git.example/shop.git", "git:SECRET@git.example:shop.git", "https://ada:SECRET/SECRET@gitea/shop.git")
}

func TestCredentialsAreTakenOutOfAnyURL(t *testing.T) {
	for _, address := range secretURLs() {
		stored, err := json.Marshal(map[string]string{"repoURL": address, "message": "failed:\n" + address + ": no answer"})
		if err != nil {
			t.Fatal(err)
		}
		clean := RedactJSON(stored)
		for _, got := range []string{Redact(address), Mask(address), RedactText("repository " + address + ": no answer"), RedactText(`Get "` + address + `": EOF`), string(clean)} {
			if strings.Contains(got, "ECRET") || !strings.Contains(got, "shop.git") || !json.Valid(clean) {
				t.Errorf("%s is shown as %s", address, got)
			}
		}
	}
}

func TestWhatIsNoSecretIsLeftAlone(t *testing.T) {
	for _, address := range []string{
		"https://git.example/shop.git", "ssh://git@git.example:22/shop.git", "git@git.example:shop.git", "org-12@git.example:7up/shop.git",
		"ssh://ada@corp.example@source.example:2022/p/shop", "oci://registry.example/web@sha256:0a1b", "registry:5000/web@sha256:0a1b",
		"https://cdn.example/npm/chart@1.2.3/values.yaml", "https://git.example/scm/~ada@corp.example/shop.git",
	} {
		if Redact(address) != address || Mask(address) != address || RedactText(address) != address {
			t.Errorf("%s is shown as %s, %s and %s", address, Redact(address), Mask(address), RedactText(address))
		}
	}
	for _, text := range []string{
		"Ada <ada@corp.example>", `User "oidc:ada@corp.example" cannot get`, "image shop/web:1.4@sha256:0a1b not found", "Why? See https://bugs.example/show?id=3#top.",
		"example.com/lib@v1.2.0/file.go:12", "is it the right repository ?",
	} {
		if got := RedactText(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestAMaskedAppCanBeEditedAndSaved(t *testing.T) {
	sources := []Source{{RepoURL: "https://ada:SECRET1@git.example/shop.git"}, {RepoURL: "https://bob:SECRET2@git.example/shop.git"}, {RepoURL: "git.example/lib?token=SECRET"}}
	stored := &Application{Spec: ApplicationSpec{Sources: sources}}
	stored.Annotations = map[string]string{"last-applied": `{"repoURL":"ada:SECRET@git.example/shop.git"}`}
	stored.Status.History = []HistoryEntry{{Source: &sources[0]}}
	stored.Status.OperationState = &OperationState{Message: "repository " + sources[2].RepoURL + ": refused", SyncResult: &SyncResult{Sources: sources}}

	edited := stored.Masked()
	if shown, _ := json.Marshal(edited); strings.Contains(string(shown), "SECRET") {
		t.Errorf("the app is shown as %s", shown)
	}
	if err := edited.DeepCopy().Unmask(nil); err == nil {
		t.Error("a copy of the app was accepted without its credentials")
	}
	if err := edited.Unmask(stored); err != nil || !reflect.DeepEqual(edited.Spec, stored.Spec) || !reflect.DeepEqual(edited.Annotations, stored.Annotations) {
		t.Errorf("saving it gives %+v, %v", edited, err)
	}
	edited.Spec.Sources[0].RepoURL = "https://git.example/shop.git"
	if err := edited.Unmask(stored); err != nil || edited.Spec.Sources[0].RepoURL != "https://git.example/shop.git" {
		t.Errorf("credentials cannot be removed: %s, %v", edited.Spec.Sources[0].RepoURL, err)
	}
	edited.Spec.Sources[0].RepoURL = "https://***@other.example/shop.git"
	if err := edited.Unmask(stored); err == nil {
		t.Error("credentials followed the URL to another host")
	}
}
