package child

import "testing"

func TestAReservedPortIsNotGivenOutAgainWhileItIsClosed(t *testing.T) {
	port, err := ReservePort()
	if err != nil || Listening(port) {
		t.Fatalf("port %s, error %v; want one that is closed", port, err)
	}
	if reserve(port) == nil {
		t.Errorf("port %s was reserved twice", port)
	}
}
