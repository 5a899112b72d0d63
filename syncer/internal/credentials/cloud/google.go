package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

var googleScopes = []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}

// Google is the identity of a credentials file, or else the default one, such as GKE's workload identity.
type Google struct {
	Env Env
	// Key is the content of the file.
	Key string
}

type googleKey struct {
	Type  google.CredentialsType `json:"type"`
	Email string                 `json:"client_email"`
}

func readGoogleKey(text string) (key googleKey, err error) {
	if json.Unmarshal([]byte(text), &key) != nil || key.Type == "" { // The decoder's message can quote the key.
		return key, errors.New("the key is not the JSON file that Google gives")
	}
	return key, nil
}

// Email is that of the service account of Key, if it is one.
func (g Google) Email() string {
	key, _ := readGoogleKey(g.Key)
	return key.Email
}

func (g Google) String() string {
	if g.Key != "" {
		return "the Google account " + cmp.Or(g.Email(), "of gcpServiceAccountKey")
	}
	if file := g.Env.get("GOOGLE_APPLICATION_CREDENTIALS"); file != "" {
		return "the Google account of " + file
	}
	return "the pod's Google identity"
}

func (g Google) credentials(ctx context.Context) (*google.Credentials, error) {
	if file := g.Env["GOOGLE_APPLICATION_CREDENTIALS"]; g.Key == "" && file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		g.Key = string(text)
	} else if g.Key == "" {
		return google.FindDefaultCredentials(ctx, googleScopes...)
	}
	key, err := readGoogleKey(g.Key)
	if err != nil {
		return nil, err
	}
	return google.CredentialsFromJSONWithType(ctx, []byte(g.Key), key.Type, googleScopes...)
}

// Source gives access tokens.
func (g Google) Source() *Source {
	return NewSource(g.String(), func(ctx context.Context) (Token, error) {
		// The library sends the request for a service account's token without the context.
		found, err := g.credentials(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: callTimeout}))
		if err != nil {
			return Token{}, err
		}
		token, err := found.TokenSource.Token()
		if err != nil {
			return Token{}, fmt.Errorf("get an access token: %w", err)
		}
		return Token{Value: token.AccessToken, Expires: cmp.Or(token.Expiry, time.Now().Add(time.Hour))}, nil
	})
}

var googleKeyName = regexp.MustCompile(`^projects/[\w.:-]+/locations/[\w-]+/keyRings/[\w-]+/cryptoKeys/[\w-]+$`)

// Decrypt asks Cloud KMS.
func (g Google) Decrypt(ctx context.Context, key string, ciphertext []byte) ([]byte, error) {
	if !googleKeyName.MatchString(key) {
		return nil, errors.New("it is not the resource name of a key")
	}
	address := "https://cloudkms.googleapis.com/v1/" + key + ":decrypt"
	reply, err := post[struct{ Plaintext []byte }](ctx, g.Source().Transport(http.DefaultTransport), address, map[string][]byte{"ciphertext": ciphertext}, nil)
	if err != nil {
		return nil, failure("cryptoKeys.decrypt as "+g.String(), err)
	}
	return reply.Plaintext, nil
}
