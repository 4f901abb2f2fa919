# rootfs.tar is assembled from the packages in lock.toml, as recipe.toml says.
FROM scratch
ADD rootfs.tar /
ENV PATH=/usr/bin:/bin
CMD ["/bin/sh"]
