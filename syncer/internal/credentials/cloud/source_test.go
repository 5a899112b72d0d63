package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTokenIsRenewedBeforeItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls, down := 0, false
		s := NewSource("the role", func(context.Context) (Token, error) {
			if calls++; down {
				return Token{}, errors.New("AssumeRole:\n denied")
			}
			return Token{Value: fmt.Sprint(calls), Expires: time.Now().Add(time.Hour)}, nil
		})
		for _, step := range []struct {
			wait time.Duration
			down bool
			want string
		}{
			{0, false, "1"}, {54 * time.Minute, false, "1"}, {2 * time.Minute, false, "2"},
			{56 * time.Minute, true, "2"}, {4 * time.Minute, true, "sign in as the role: AssumeRole: denied"},
			{time.Second, false, "sign in as the role: AssumeRole: denied"}, {pause, false, "5"},
		} {
			time.Sleep(step.wait)
			down = step.down
			token, err := s.Token(t.Context())
			if got := token.Value; got != step.want && fmt.Sprint(err) != step.want {
				t.Fatalf("got %q, %v; want %q", got, err, step.want)
			}
		}
	})
}

type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, req)
	return recorder.Result(), nil
}

func TestRefusedRequestIsSentOnceMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls, accepted := 0, "Bearer 2"
		var seen []string
		client := &http.Client{Transport: NewSource("", func(context.Context) (Token, error) {
			calls++
			return Token{Value: fmt.Sprint(calls), Expires: time.Now().Add(time.Hour)}, nil
		}).Transport(handlerTransport(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if seen = append(seen, r.Header.Get("Authorization")+" "+string(body)); r.Header.Get("Authorization") != accepted {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))}
		for _, body := range []string{"a", "b", "c"} {
			resp, err := client.Post("http://cluster.invalid", "", strings.NewReader(body))
			if err != nil || resp.Body.Close() != nil {
				t.Fatal(err)
			}
			if accepted = "none"; body == "b" {
				time.Sleep(pause)
			}
		}
		if got, want := strings.Join(seen, ", "), "Bearer 1 a, Bearer 2 a, Bearer 2 b, Bearer 2 c, Bearer 3 c"; got != want {
			t.Errorf("the server saw %s, want %s", got, want)
		}
	})
}

func TestFileCannotChooseWhereATokenGoes(t *testing.T) {
	_, azure := Azure{}.Decrypt(t.Context(), "https://a.vault.azure.net.example.invalid/keys/b/1", "")
	_, aws := AWS{}.Decrypt(t.Context(), "arn:aws:kms:example.invalid/:1:key/a", nil, nil)
	_, google := Google{}.Decrypt(t.Context(), "projects/a/../../b", nil)
	for _, err := range []error{azure, aws, google} {
		if err == nil || !strings.HasPrefix(err.Error(), "it is not the") {
			t.Errorf("got %v", err)
		}
	}
}
