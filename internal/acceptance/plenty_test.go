package acceptance

import (
	"testing"

	"github.com/backstep/backstep/internal/shoptest"
)

// After a run of orders that are in stock, inventory takes stock without reading it first.
func TestAShortageAfterARunOfPlenty(t *testing.T) {
	t.Parallel()
	shop := shoptest.Start(t, shoptest.Config{})
	for _, short := range []func(*testing.T, *shoptest.Shop){oneShortLine, unknownSKU, repeatedSKU} {
		plentiful := visaSale(t, shop)
		plentiful.request.Lines[0].SKU = shop.NewSKU(t, 1000)
		for range 25 {
			plentiful.confirm()
		}
		shop.ExpectStock(t, plentiful.request.Lines[0].SKU, level{OnHand: 1000, Allocated: 50})
		short(t, shop)
	}
}
