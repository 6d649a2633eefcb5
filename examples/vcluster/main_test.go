package main

func Example() {
	main()
	// Output:
	// A virtual Service is created
	//   web: port 80, zone "", selects map[app:web]
	//   web-x-shop-x-vc: port 80, zone "", selects map[app:web vcluster.loft.sh/managed-by:vc vcluster.loft.sh/namespace:shop]
	//   one address: true
	// The tenant changes its port, and the host adds an annotation
	//   web: port 8080, zone "east", selects map[app:web]
	//   web-x-shop-x-vc: port 8080, zone "east", selects map[app:web vcluster.loft.sh/managed-by:vc vcluster.loft.sh/namespace:shop]
	//   one address: true
	// The virtual Service is deleted
	//   both are gone: true
	// It comes back, but its name on the host is taken
	//   event on shop/web Warning SyncError: conflict tenant/web-x-shop-x-vc: the Service exists without our claim, and Takeover is not Adopt
}
